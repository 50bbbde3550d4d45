"""Saves to a bucket take few requests, and give up no promise for that."""

import tempfile
import threading
from pathlib import Path

import pytest
from kedro.io import DatasetError

from kedro_steelcap.store import copies
from kedro_steelcap.store.files import listings
from kedro_steelcap.store.files.remote import THREADS
from tests.support.project import parts, text

NAMES = [f"{n:02}" for n in range(3 * THREADS)]


@pytest.fixture
def project(make_project, s3_server, bucket):
    latin = {"open_args_save": {"encoding": "latin-1"}}
    entries = {
        "a": text(f"{bucket}/a.txt", credentials="s3"),
        "p": parts(f"{bucket}/p", credentials="s3"),
        "whole": parts(f"{bucket}/whole", credentials="s3")
        | {"overwrite": True, "filename_suffix": ".txt"}
        | {"dataset": {"type": "text.TextDataset", "fs_args": latin}},
    }
    credentials = {"s3": s3_server.credentials}
    yield make_project(entries, f"store={bucket!r}", credentials=credentials)
    s3_server.denies = lambda method, target: False


def loaded(project, name):
    return {key: load() for key, load in project.catalog().load(name).items()}


@pytest.mark.parametrize("branch", ["main", "dev"])
def test_replacing_a_file_takes_seven_requests(project, s3_server, branch):
    project.switch(branch)
    project.save("a", "one")
    s3_server.requests.clear()
    project.save("a", "two")
    assert len(s3_server.requests) == 7


@pytest.mark.parametrize("heeds_conditions", [True, False])
def test_a_save_keeps_the_record_of_one_that_it_has_not_seen(
    project, s3_server, bucket, monkeypatch, heeds_conditions
):
    project.save("a", "one")
    seen = dict(copies._last_seen)
    project.save("a", "two")
    theirs = s3_server.objects(bucket)["_lineage/a.txt.json"]
    copies._last_seen.update(seen)
    assert listings.proven[f"{bucket}/"]
    monkeypatch.setitem(listings.proven, f"{bucket}/", heeds_conditions)
    s3_server.requests.clear()
    project.save("a", "three")
    assert (s3_server.requests[0][0] == "GET") != heeds_conditions
    assert {theirs, b"one", b"two", b"three"} <= {*s3_server.objects(bucket).values()}


def test_a_save_after_a_clean_is_in_the_index_again(project, s3_server, bucket):
    project.switch("dev")
    project.save("a", "one")
    name = bucket.removeprefix("s3://")
    for key in s3_server.objects(bucket, branches=True):
        s3_server._client.delete_object(Bucket=name, Key=key)
    project.save("a", "two")
    assert any("index.d/dev/" in k for k in s3_server.objects(bucket, branches=True))


def test_lazy_partitions_are_called_in_turn_and_few_wait_here(
    project, s3_server, monkeypatch, tmp_path
):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    calls, waiting = [], []

    def make(name):
        calls.append((name, threading.get_ident()))
        [folder] = [
            f
            for f in tmp_path.glob("steelcap-writer-*")
            if (f / "lock").read_bytes() == b"-"
        ]
        waiting.append(len(list(Path(folder).iterdir())) - 1)
        return name

    project.save("p", dict.fromkeys(NAMES, "old"))
    s3_server.requests.clear()
    project.save("p", {name: lambda name=name: make(name) for name in NAMES[::-1]})
    assert len(s3_server.requests) <= 4 * len(NAMES) + 20
    assert calls == [(name, threading.get_ident()) for name in NAMES]
    assert max(waiting) <= THREADS
    assert loaded(project, "p") == {name: name for name in NAMES}


def test_partitions_keep_their_names_and_their_entrys_options(
    project, s3_server, bucket
):
    names = ["A", "a", "a/b", "12:00 é", "x" * 300]
    project.save("whole", {"old": "old"})
    project.save("whole", {name: f"é{name}" for name in names})
    stored = {k: v for k, v in s3_server.objects(bucket).items() if k[0] == "w"}
    assert stored == {f"whole/{n}.txt": f"é{n}".encode("latin-1") for n in names}


def test_a_failed_upload_leaves_the_old_partitions(project, s3_server):
    project.save("p", {"00": "old"})
    s3_server.denies = lambda method, target: method == "PUT" and "/p/05" in target
    with pytest.raises(DatasetError):
        project.save("p", dict.fromkeys(NAMES, "new"))
    assert loaded(project, "p") == {"00": "old"}


def test_files_go_one_by_one_where_they_cannot_go_together(project, s3_server, bucket):
    s3_server.denies = lambda method, target: method == "POST"
    project.save("p", dict.fromkeys(NAMES[: THREADS + 2], "new"))
    assert not [key for key in s3_server.objects(bucket) if "_scratch" in key]
