"""What a watch hears of a bucket and of a database server."""

import fsspec
import pandas as pd
import pytest
import sqlalchemy
from pyarrow import fs

from kedro_steelcap.observing.watch import watching


class Refused(Exception):
    pass


def refuse_writes(kind, subject):
    if kind == "write":
        raise Refused(subject)


def test_no_way_of_changing_an_object_gets_past(s3_server, bucket, tmp_path):
    url, options, df = f"{bucket}/a", s3_server.credentials, pd.DataFrame({"x": [1]})
    s3_server.put(url, b"1")
    (file := tmp_path / "f").write_text("2")
    s3, key = fsspec.filesystem("s3", **options), url.removeprefix("s3://")
    native = fs.S3FileSystem(
        access_key="testing",
        secret_key="testing",
        region="us-east-1",
        endpoint_override=s3_server.endpoint,
    )
    for change in (
        lambda: df.to_csv(url, storage_options=options),
        lambda: df.to_parquet(url, storage_options=options),
        lambda: df.to_parquet(key, filesystem=native),
        lambda: s3.put(str(file), key),
        lambda: s3.pipe({url: b"2"}),
        lambda: s3.mv(url, f"{bucket}/b"),
        lambda: s3.rm([url]),
        lambda: s3.touch(url),
    ):
        with pytest.raises(Refused, match=f"^{url}$"), watching(refuse_writes):
            change()
    assert s3_server.objects(bucket) == {"a": b"1"}


def test_a_pooled_connection_to_a_database_counts_each_time(postgres_url):
    engine = sqlalchemy.create_engine(postgres_url)
    for _ in range(2):
        events = []
        with watching(lambda *event, events=events: events.append(event)):
            pd.read_sql("SELECT 1", engine)
        assert ("machine", "127.0.0.1") in events
        assert "secret" not in str(events)
    engine.dispose()
