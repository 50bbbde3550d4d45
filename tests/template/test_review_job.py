"""A request's job builds its branch and reports the diff, beside the user's data."""

import os
from concurrent.futures import BrokenExecutor

import pytest

from kedro_steelcap.ci import review

from .helpers import commit, contents, edit, git
from .jobs import CODE

pytestmark = pytest.mark.skipif(os.name == "nt", reason="runs the jobs' bash lines")
SCRIPT = ("python", "scripts/review_data.py")


def report(project):
    return (project / "build/review/diff.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("ci", "old", "new"), [("github", 201, 331), ("gitlab", 200, 330)]
)
def test_local_data_is_compared_with_the_base(new_team, ci, old, new):
    team = new_team(ci).add_pipeline()
    edit(team.path / CODE, "def count", "SUM = 0\n\ndef count")
    edit(team.path / CODE, "int(text)", "SUM + int(text)")
    # In one case the base makes what is a sample on the branch.
    maker = '[Node(lambda: "100", None, "raw"), Node(' if ci == "gitlab" else "[Node("
    edit(team.path / CODE, "[Node(", maker)
    team.push()
    team.start_branch("feature/x")
    edit(team.path / CODE, maker, "[Node(")
    (team.path / "data/01_raw/raw.txt").write_text("110")
    team.push()
    # Only GitHub's checkout has what the trunk did since.
    git(team.path, "switch", "main")
    edit(team.path / CODE, "SUM = 0", "SUM = 1")
    team.push()

    job = team.review("feature/x", fork=ci == "github")

    assert f"{old} | {new}" in report(job.path)
    assert "out of date" not in report(job.path)
    assert report(job.path) in job.stdout
    assert "counted" in (job.path / "build/review/lineage.html").read_text("utf-8")
    assert f">{new}<" in (job.path / "build/review/diff.html").read_text("utf-8")
    assert git(job.path, "status", "--short") == ""
    if ci == "github":
        assert (job.path.parent / "summary.md").read_text("utf-8") == report(job.path)


def test_by_hand_nothing_of_the_users_changes(new_team):
    team = new_team("none").add_pipeline()
    git(team.path, "rm", "--cached", "data/01_raw/raw.txt")
    commit(team.path)
    (team.path / "data/counted.json").write_text('{"total": 7}')
    team.start_branch("not-committed")
    watched = [team.path / name for name in ("data", "conf", ".git/refs")]
    before = [*map(contents, watched), git(team.path, "status", "--short")]

    team.by_hand(*SCRIPT)

    assert "200 | 300" in report(team.path)
    assert [*map(contents, watched), git(team.path, "status", "--short")] == before


@pytest.mark.parametrize("has_hook", [True, False])
def test_the_base_never_writes_outside_its_copy(new_team, tmp_path, has_hook):
    team = new_team("none").add_pipeline()
    settings = (team.path / CODE).with_name("settings.py")
    with_hook = settings.read_bytes()
    if not has_hook:
        settings.write_text("")
    outside = tmp_path / "production"
    catalog = team.path / "conf/base/catalog.yml"
    edit(catalog, "${globals:data_root}/counted", f"{outside.as_posix()}/counted")
    commit(team.path)
    team.start_branch("idea")
    settings.write_bytes(with_hook)

    team.by_hand(*SCRIPT)

    assert "could not be built" in report(team.path)
    assert not (outside / "counted.json").exists()
    assert (tmp_path / "_branches/idea/production/counted.json").exists()


def test_with_nothing_to_build_the_job_is_green(new_team):
    team = new_team("gitlab")
    git(team.path, "switch", "--create", "idea")
    git(team.path, "push", "origin", "HEAD")
    assert "has no nodes yet" in report(team.review("idea").path)

    team.add_pipeline()
    git(team.path, "rm", "data/01_raw/raw.txt")
    team.push()
    assert "lacks the input `raw`" in report(team.review("idea").path)


def test_a_fork_leaves_shared_data_alone(new_team, tmp_path):
    store = tmp_path / "not mounted"
    team = new_team("github", str(store)).add_pipeline()
    team.start_branch("idea")
    team.push()

    assert "a fork's request gets no access" in report(team.review("idea", True).path)

    job = team.review("idea", check=False)
    assert job.returncode == 1
    assert "is not on this machine" in job.stdout
    assert "review failed" in (job.path.parent / "summary.md").read_text()
    assert not store.exists()


def test_the_report_says_that_the_review_failed_whatever_stopped_it(
    tmp_path, monkeypatch
):
    def killed(path):
        raise BrokenExecutor("the process that opens the project was killed")

    monkeypatch.delenv("GITHUB_STEP_SUMMARY", raising=False)
    monkeypatch.setattr(review, "gather_facts", killed)

    with pytest.raises(BrokenExecutor):
        review.review(tmp_path)

    assert "review failed" in (tmp_path / "build/review/diff.md").read_text()


def test_new_raw_data_is_blamed_and_an_error_loses_no_other_dataset(new_team, tmp_path):
    store = tmp_path / "store"
    (store / "01_raw").mkdir(parents=True)
    (store / "01_raw/raw.txt").write_text("100")
    team = new_team("github", str(store)).add_pipeline()
    team.by_hand("python", "-m", "kedro", "build")
    (store / "01_raw/raw.txt").write_text("110")
    git(team.path, "switch", "--create", "idea")
    # The text is no JSON, which its second entry takes it for.
    broken = 'Node(str, "raw", "typed@text"), Node(count'
    edit(team.path / CODE, "Node(count", broken)
    edit(team.path / CODE, "Node(str", 'Node(lambda raw: "{" + raw')
    place = 'filepath: "${globals:data_root}/typed.txt"'
    entries = f"typed@json: {{type: json.JSONDataset, {place}}}\ntyped@text:"
    edit(team.path / "conf/base/catalog.yml", "typed:", entries)
    (store / "typed.txt").write_text("{}")
    team.push()

    job = team.review("idea", check=False)

    said = report(job.path)
    assert job.returncode == 1
    assert "1 not compared" in said
    assert "is out of date, as `raw` changed on main" in said
    assert "200 | 220 | +20 | new data" in said
    assert said in job.stdout
    assert (job.path.parent / "summary.md").read_text("utf-8") == said
    assert (job.path / "build/review/lineage.html").exists()
