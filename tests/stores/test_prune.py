"""Reclaiming space in a bucket."""

from tests.integration.test_clean_history import make, stored
from tests.support.project import parts, text


def test_pruning_and_cleaning_in_a_bucket(make_project, s3_server, bucket):
    keys = {"credentials": "s3"}
    entries = {
        "a": text(f"{bucket}/x/a.txt", **keys),
        "model": text(f"{bucket}/x/model.txt", versioned=True, **keys),
        "p": parts(f"{bucket}/x/p", **keys),
    }
    credentials = {"s3": s3_server.credentials}
    project = make_project(entries, f"store={bucket!r}", credentials=credentials)
    make(project, "a", "SECRET", "1", "2")
    make(project, "model", "SECRET", "1")
    project.cli("prune", "--keep", "1")
    assert stored(project, "a", None) == ["2", "1"]
    project.cli("prune", "--keep", "0", "--versions")
    assert b"SECRET" not in s3_server.objects(bucket).values()
    assert (project.load("a"), project.load("model")) == ("2", "1")
    project.switch("fix")
    project.save("p", {"x": "hand", "y": "same"})
    make(project, "p", {"x": "1"})
    make(project, "a", "3")
    project.cli("branch", "clean", "a", "p")
    assert project.load("a") == "2"
    project.switch("main")
    project.cli("branch", "clean", "-b", "fix", "--only-built")
    [aside] = project.cli("branch", "list", "--json")["branches"]
    assert stored(project, "p", aside["name"]) == ["1+same", "hand+same"]
    project.cli("branch", "clean", "-b", aside["name"])
    assert s3_server.objects(bucket, branches=True) == s3_server.objects(bucket)
