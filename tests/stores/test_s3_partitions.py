"""Two clones build daily data in one bucket, and neither repeats the other's calls."""

import pytest

from tests.integration.test_partition_builds import ALL, CLEANED, Days, entries

pytestmark = pytest.mark.slow


@pytest.fixture
def clones(make_project, s3_server, bucket, caplog, monkeypatch):
    # Neither may have a later commit, or the other could not write the trunk.
    for variable in ("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"):
        monkeypatch.setenv(variable, "2026-01-01T00:00:00Z")
    catalog, hook = entries(bucket, credentials="s3"), f"store={bucket!r}"
    credentials = {"s3": s3_server.credentials}
    for name, day in zip("abc", "123", strict=True):
        s3_server.put(f"{bucket}/raw/{name}.txt", day)
    return [
        Days(make_project(catalog, hook, folder, credentials=credentials), caplog)
        for folder in ("one", "other")
    ]


def test_a_week_in_a_bucket(clones, s3_server, bucket):
    one, other = clones
    assert one.build() == ALL

    s3_server.put(f"{bucket}/raw/d.txt", "4")
    s3_server.put(f"{bucket}/raw/e.txt", "bad")
    with pytest.raises(AssertionError):
        one.project.cli("build")
    assert other.cleaned() == CLEANED
    s3_server.put(f"{bucket}/raw/e.txt", "5")
    s3_server.requests.clear()
    assert other.build() == ["e"]
    assert not [each for each in s3_server.requests if "/a.txt" in each[1]]
    assert not [k for k in s3_server.objects(bucket) if "-f-" in k or "-m-note" in k]

    s3_server.put(f"{bucket}/raw/a.txt", "empty")
    assert (one.build(), sorted(other.cleaned())) == (["a"], ["b", "c", "d", "e"])

    other.project.switch("dev")
    other.project.save("raw", {"a": "1"})
    assert (other.build(), other.cleaned()["a"]) == ([], "1!")
    own = [k for k in s3_server.objects(bucket, True) if k.startswith("_branches/dev")]
    assert len([k for k in own if k.endswith(".txt")]) == 3


def test_a_bucket_may_give_each_copy_another_tag(
    clones, s3_server, bucket, monkeypatch
):
    from moto.s3.models import FakeKey

    # As with a KMS key, under which a tag is no digest.
    tag = property(lambda key: f'"{id(key):x}{key.last_modified:%f}"')
    monkeypatch.setattr(FakeKey, "etag", tag)
    one, other = clones
    assert one.build() == ALL
    s3_server.put(f"{bucket}/raw/d.txt", "4")
    assert (other.build(), other.calls("shout")) == (["d"], ["d"])
