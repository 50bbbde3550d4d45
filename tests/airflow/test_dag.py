"""A generated project's wheel, through kedro-airflow and `airflow dags test`."""

import json
import os
import shutil
import sys

import pytest

from tests.template.helpers import (
    REPOSITORY,
    commit,
    contents,
    create_venv,
    edit,
    generate,
    git,
    run,
)

pytestmark = pytest.mark.skipif(os.name == "nt", reason="Airflow needs POSIX")

AIRFLOW = ["apache-airflow>=3.3,<4", "kedro-airflow>=0.11"]
METRICS = "08_reporting/metrics.json"


def test_a_dag_on_the_trunk_and_on_a_branch(tmp_path):
    store, worker, home = tmp_path / "store", tmp_path / "worker", tmp_path / "home"
    project = generate(REPOSITORY, tmp_path / "sales", project_name="Sales")
    edit(project / "conf/base/globals.yml", '"data"', json.dumps(str(store)))
    shutil.copytree(project / "data", store)
    commit(project)
    run(sys.executable, "-m", "uv", "build", "--wheel", cwd=project)
    programs = create_venv(tmp_path / "venv", *project.glob("dist/*.whl"), *AIRFLOW)
    variables = {
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
        "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": f"sqlite:///{home}/airflow.db",
    }

    def kedro(*arguments):
        return run(programs / "kedro", *arguments, cwd=project).stdout

    def run_dag(branch, check=True):
        shutil.copytree(project / "conf", worker / "conf", dirs_exist_ok=True)
        command = programs / "airflow", "dags", "test", "sales"
        env = variables | {"STEELCAP_BRANCH": branch, "GIT_AUTHOR_NAME": "Airflow"}
        return run(*command, cwd=worker, env=env, check=check)

    def trunk():
        return {k: v for k, v in contents(store).items() if "_branches" not in k}

    options = "--group-by=memory", "--params=retries=0", f"--target-dir={home}/dags"
    kedro("airflow", "create", *options)
    run(programs / "airflow", "db", "migrate", cwd=tmp_path, env=variables)

    run_dag("main")
    before = trunk()
    assert 0 < json.loads((store / METRICS).read_bytes())["r2"] < 1
    assert "9 nodes are up to date" in kedro("plan")

    git(project, "switch", "--create", "dev")
    edit(project / "conf/base/parameters.yml", "test_size: 0.2", "test_size: 0.4")
    commit(project)
    # The worker's folder is a repository on main, as one that holds DAGs may be.
    commit(worker)
    unnamed = run_dag("", check=False)
    assert unnamed.returncode
    assert "STEELCAP_BRANCH" in unnamed.stdout
    assert trunk() == before

    run_dag("dev")
    own = store / "_branches/dev"
    assert trunk() == before
    assert (own / METRICS).read_bytes() != (store / METRICS).read_bytes()
    assert "9 nodes are up to date" in kedro("plan")

    kedro("restore", "--yes")
    assert not [name for name in contents(own) if name.startswith("0")]
    assert trunk() == before
