"""In a bucket too, a promotion leaves only the new day to compute."""

import fsspec
import pytest

from tests.support import days


@pytest.mark.parametrize("arrives", ["before the promotion", "after it"])
def test_only_the_new_day_is_computed(make_project, s3_server, bucket, arrives):
    entries = days.catalog(bucket, credentials="s3")
    credentials = {"s3": s3_server.credentials}
    project = make_project(entries, f"store={bucket!r}", credentials=credentials)
    files, raw = fsspec.filesystem("s3", **s3_server.credentials), {}

    def arrive(name, day):
        raw[name] = day
        files.pipe(f"{bucket}/raw/{name}.txt", day.encode())

    arrive("a", "2")
    arrive("b", "4")
    days.set_code(project)
    project.cli("build")
    project.switch("idea")
    days.set_code(project, clean=1)
    project.cli("build")
    project.switch("main")
    if arrives == "before the promotion":
        arrive("c", "8")
    project.cli("branch", "promote", "idea")
    project.cli("branch", "clean", "--yes", "-b", "idea")
    if arrives == "after it":
        assert "Nothing to run" in project.cli("plan")
        arrive("c", "8")
    assert days.calls_of(project, "build", "--cautious") == ["clean c", "score c"]
    assert days.contents(project) == days.expected(raw, clean=1)
