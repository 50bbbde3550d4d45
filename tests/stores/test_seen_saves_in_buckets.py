"""A class of the project's own replaces in a bucket if fsspec shows that it does."""

import pytest

from tests.integration.test_promote import gives, merged, promote
from tests.support.project import custom


@pytest.mark.parametrize("adds", [None, "load", "mode", "request"])
def test_only_a_blind_write_is_promoted(make_project, s3_server, bucket, adds):
    def make(entries, hook):
        return make_project(entries, hook, credentials={"s3": s3_server.credentials})

    entry = custom("Anywhere", filepath=f"{bucket}/x.txt", credentials="s3", adds=adds)
    project = merged(make, {"x": entry}, gives("old"), gives("new"))
    promoted, left = promote(project)
    assert project.load("x") == ("old" if adds else "new"), left
    assert "may append" in left["x"] if adds else promoted == {"x"}
