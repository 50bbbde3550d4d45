"""A generated project's checks never touch the team's store; seeding only adds."""

import runpy

import pytest
import yaml

from .helpers import Project, commit, contents, edit, git

PULL_REQUEST = {
    "CI": "true",
    "GITHUB_ACTIONS": "true",
    "GITHUB_EVENT_NAME": "pull_request",
    "GITHUB_HEAD_REF": "main",
    "GITHUB_REF": "refs/pull/7/merge",
    "KEDRO_ENV": "local",
    "STEELCAP_BRANCH": "main",
}


@pytest.fixture
def store(tmp_path):
    folder = tmp_path / "team store"
    (folder / "01_raw").mkdir(parents=True)
    (folder / "metrics.json").write_bytes(b"{}")
    return folder


def write_yaml(path, values):
    path.write_text(yaml.safe_dump(values), encoding="utf-8")


def metrics_in(folder):
    return {
        "metrics": {"type": "json.JSONDataset", "filepath": f"{folder}/metrics.json"}
    }


def test_the_checks_pass_in_a_pull_request_and_ignore_local_settings(project, store):
    write_yaml(project.path / "conf/base/globals.yml", {"data_root": str(store)})
    write_yaml(project.path / "conf/local/globals.yml", {"data_root": str(store)})
    write_yaml(project.path / "conf/local/catalog.yml", metrics_in(store))
    git(project.path, "switch", "--detach")
    before = contents(store), contents(project.path / "data")

    project.run("python", "scripts/test.py", env=PULL_REQUEST)
    smoke = project.run("python", "scripts/smoke.py", env=PULL_REQUEST)

    assert "Pipeline execution completed" in smoke.stdout
    assert (contents(store), contents(project.path / "data")) == before


def test_a_hard_coded_path_is_refused_until_it_has_a_stand_in(project, store):
    catalog = project.path / "conf/base/catalog.yml"
    edit(catalog, "${globals:data_root}/08_reporting/metrics", f"{store}/metrics")
    before = contents(store)

    for script in ("scripts/test.py", "scripts/smoke.py"):
        done = project.run("python", script, check=False)
        assert done.returncode == 1
        assert "Refusing to run: metrics could reach real data" in done.stdout

    stand_in = metrics_in("${globals:data_root}")
    write_yaml(project.path / "conf/test/catalog.yml", stand_in)
    project.run("python", "scripts/smoke.py")
    assert contents(store) == before


def test_a_test_cannot_open_the_real_project(project):
    (project.path / "tests/test_careless.py").write_bytes(
        b"from pathlib import Path\n"
        b"from kedro.framework.session import KedroSession\n"
        b"def test_run():\n"
        b"    KedroSession.create(Path(__file__).parents[1]).run()\n"
    )
    before = contents(project.path / "data")

    done = project.run("pytest", "tests/test_careless.py", check=False)

    assert "MissingConfigException" in done.stdout
    assert contents(project.path / "data") == before


@pytest.mark.parametrize(
    ("entry", "safe"),
    [
        ("{type: MemoryDataset}", True),
        ("{type: X, filepath: data/x.csv, load_args: {sep: '/'}}", True),
        ("{type: X, filepath: 'data/{name}.csv', metadata: {see: 'https://x'}}", True),
        ("{type: CachedDataset, dataset: {type: X, filepath: data/x.csv}}", True),
        ("{type: CachedDataset, dataset: {type: X, filepath: /mnt/x.csv}}", False),
        ("{type: X, filepath: 's3://bucket/x.csv'}", False),
        ("{type: X, filepath: 'dbfs:/x.csv'}", False),
        ("{type: X, filepath: 'C:\\team\\x.csv'}", False),
        ("{type: X, filepath: ~/x.csv}", False),
        ("{type: X, filepath: data/../../x.csv}", False),
        ("{type: X, path: data/x, checkpoint: 's3://bucket/done'}", False),
        ("{type: X, filepath: query.sql, credentials: db}", False),
        ("{type: X, table_name: orders}", False),
    ],
)
def test_which_entries_the_sandbox_accepts(template, tmp_path, entry, safe):
    sandbox = runpy.run_path(str(template / "template/scripts/sandbox.py"))

    assert sandbox["_is_safe"](yaml.safe_load(entry), tmp_path.resolve()) == safe


def test_seeding_a_shared_folder_overwrites_nothing(
    engines, template, installed, store
):
    done, path = engines.copier(template, {"data_root": str(store)})
    project = Project(path, installed.programs)
    commit(path)
    assert "python scripts/seed_data.py" in done.stdout

    (store / "01_raw/reviews.csv").write_bytes(b"the team's own")
    before = contents(store)
    refused = project.run("python", "scripts/seed_data.py", check=False)
    assert refused.returncode == 1
    assert "already has reviews.csv" in refused.stdout
    assert contents(store) == before

    (store / "01_raw/reviews.csv").unlink()
    project.run("python", "scripts/seed_data.py")
    project.run("kedro", "run")
    assert "08_reporting/metrics.json" in contents(store)
