"""A GCS emulator on loopback, with the conditions and keys that it lacks."""

import io
import json
import os
import threading
import time
import uuid
from functools import partial
from http.server import HTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

import fsspec


class GCSServer:
    def __enter__(self):
        from gcp_storage_emulator.server import RequestHandler
        from gcp_storage_emulator.storage import Storage

        self.requests, self.writes, self._uploads = [], [], {}
        self._storage = Storage(use_memory_fs=True)
        handler = type("Handler", (_Faithful, RequestHandler), {"owner": self})
        self._server = HTTPServer(("127.0.0.1", 0), partial(handler, self._storage))
        self._server.socket.listen(64)
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        endpoint = f"http://127.0.0.1:{self._server.server_port}"
        self.credentials = {"token": "anon", "endpoint_url": endpoint}
        # No client then looks for a metadata server, or for Google's own.
        self.environment = {
            "STORAGE_EMULATOR_HOST": endpoint,
            "FSSPEC_GS": json.dumps(self.credentials),
            "FSSPEC_GCS": json.dumps(self.credentials),
            "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",
            "NO_GCE_CHECK": "true",
            "GCSFS_NO_TELEMETRY": "1",
        }
        os.environ.update(self.environment)
        fsspec.config.conf.update(gs=self.credentials, gcs=self.credentials)
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def new_bucket(self):
        from gcp_storage_emulator.handlers.buckets import create_bucket

        create_bucket(name := uuid.uuid4().hex, self._storage)
        return f"gs://{name}"

    def object(self, bucket, name):
        return self._storage.objects.get(bucket, {}).get(name, {})


class _Faithful:
    def do_GET(self):
        self.owner.requests.append(("GET", self.path))
        super().do_GET()

    def do_DELETE(self):
        self.owner.requests.append(("DELETE", self.path))
        super().do_DELETE()

    def do_POST(self):
        self.owner.requests.append(("POST", self.path))
        url, owner = urlsplit(self.path), self.owner
        query, parts = dict(parse_qsl(url.query)), url.path.split("/")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.rfile.close()
        self.rfile, fields = io.BytesIO(body), {}
        if "rewriteTo" in parts:
            bucket, name, fields = (
                parts[-3],
                unquote(parts[-1]),
                json.loads(body or "{}"),
            )
        elif "upload_id" in query or query.get("uploadType") == "resumable":
            return super().do_POST()
        else:
            bucket = parts[-2]
            name = query.get("name") or json.loads(body.split(b"\n")[3])["name"]
        generation = owner.object(bucket, name).get("generation", "0")
        if query.get("ifGenerationMatch", generation) != generation:
            return self.send_error(412)
        owner.writes.append((name, time.monotonic()))
        super().do_POST()
        if key := query.get("kmsKeyName") or query.get("destinationKmsKeyName"):
            fields["kmsKeyName"] = f"{key}/cryptoKeyVersions/1"
        owner.object(bucket, name).update(fields)

    def log_message(self, *_):
        pass
