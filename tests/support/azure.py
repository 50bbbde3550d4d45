"""Azurite on loopback, and a proxy for what it does otherwise than Azure."""

import base64
import http.client
import os
import re
import subprocess
import tempfile
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import fsspec

KEY = base64.b64encode(b"s3cr3t").decode()


def connection_string(port, key=KEY):
    endpoint = f"http://127.0.0.1:{port}/account"
    return f"AccountName=account;AccountKey={key};BlobEndpoint={endpoint}"


class Azurite:
    def __init__(self, program):
        self._program = program

    def __enter__(self):
        options = "--disableTelemetry --skipApiVersionCheck --inMemoryPersistence"
        address = "--silent --blobHost 127.0.0.1 --blobPort 0"
        self._folder = tempfile.TemporaryDirectory()
        self._process = subprocess.Popen(
            [self._program, *options.split(), *address.split()],
            env={**os.environ, "AZURITE_ACCOUNTS": f"account:{KEY}"},
            cwd=self._folder.name,
            stdout=subprocess.PIPE,
            text=True,
        )
        found = (re.search(r"listens on .*:(\d+)", s) for s in self._process.stdout)
        self.port = int(next(filter(None, found))[1])
        self.credentials = {"connection_string": connection_string(self.port)}
        self.environment = {
            "AZURE_STORAGE_CONNECTION_STRING": connection_string(self.port)
        }
        # A client that misses the catalog's credentials stays here, and is refused.
        wrong = connection_string(self.port, base64.b64encode(b"wrong").decode())
        os.environ["AZURE_STORAGE_CONNECTION_STRING"] = wrong
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.communicate()
        self._folder.cleanup()

    def new_bucket(self):
        name = uuid.uuid4().hex
        fsspec.filesystem("abfs", **self.credentials).mkdir(name)
        return f"abfs://{name}"


class SlowCopies(ThreadingHTTPServer):
    """Each copy stays pending for two looks, and then ends as `outcome`."""

    def __init__(self, azurite):
        super().__init__(("127.0.0.1", 0), _Forwarder)
        self.upstream, self.outcome, self.pending = azurite.port, "success", {}
        self.credentials = {"connection_string": connection_string(self.server_port)}
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Forwarder(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = self.command, self.path, body, dict(self.headers)
        pending, state = self.server.pending, {"x-ms-copy-id": "1"}
        if "x-ms-copy-source" in self.headers:
            pending[self.path] = [request, 2]
            return self.reply(202, state | {"x-ms-copy-status": "pending"})
        if self.command != "HEAD" or self.path not in pending:
            return self.reply(*self.forward(request))
        pending[self.path][1] -= 1
        status = "pending" if pending[self.path][1] else self.server.outcome
        if status != "pending":
            copy = pending.pop(self.path)[0]
            if status == "success":
                self.forward(copy)
        state |= {"x-ms-copy-status": status, "x-ms-blob-type": "BlockBlob"}
        return self.reply(200, state)

    do_GET = do_HEAD = do_PUT = do_DELETE = answer

    def forward(self, request):
        connection = http.client.HTTPConnection("127.0.0.1", self.server.upstream)
        connection.request(*request)
        response = connection.getresponse()
        headers = {name.lower(): value for name, value in response.getheaders()}
        answer = response.status, headers, response.read()
        connection.close()
        return answer

    def reply(self, status, headers, body=b""):
        self.send_response_only(status)
        headers = {"content-length": len(body)} | headers | {"connection": "close"}
        headers.pop("transfer-encoding", None)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)
