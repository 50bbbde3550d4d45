"""The merged requests of a GitHub or GitLab repository, served on loopback."""

import json
import threading
from datetime import datetime, timezone
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

OWN, FORK = 1, 2


def timestamp(time=None):
    return f"{time or datetime.now(timezone.utc):%Y-%m-%dT%H:%M:%SZ}"


class Forge:
    """It filters by the branch's name alone, so the client must do the rest."""

    def __enter__(self):
        self.requests = []
        self.refuses = False
        forge = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                answer = forge._answer(urlsplit(self.path), self.headers)
                self.send_response(401 if answer is None else 200)
                self.end_headers()
                self.wfile.write(json.dumps(answer).encode())

            def log_message(self, *_):
                pass

        self._server = HTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=self._server.serve_forever, args=[0.01]).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def merged(self, branch, head, time=None, source=OWN, into="main"):
        self.requests.append((branch, head, timestamp(time), source, into))

    def variables(self, ci):
        url = f"http://127.0.0.1:{self._server.server_port}"
        if ci == "github":
            return {
                "GITHUB_ACTIONS": "true",
                "GITHUB_API_URL": url,
                "GITHUB_REPOSITORY": "team/sales",
                "GITHUB_TOKEN": "job",
            }
        return {
            "GITLAB_CI": "true",
            "CI_API_V4_URL": url,
            "CI_JOB_TOKEN": "job",
            "CI_PROJECT_ID": str(OWN),
        }

    def _answer(self, url, headers):
        query = dict(parse_qsl(url.query))
        is_job = (
            headers["JOB-TOKEN"] == "job" or headers["Authorization"] == "Bearer job"
        )
        if not ((is_job and not self.refuses) or headers["PRIVATE-TOKEN"] == "own"):
            return None
        if url.path == "/repos/team/sales/pulls" and query["state"] == "closed":
            return [
                {
                    "merged_at": time,
                    "head": {"ref": branch, "sha": head, "repo": {"id": source}},
                    "base": {"ref": into, "repo": {"id": OWN}},
                }
                for branch, head, time, source, into in self.requests
                if query["head"] == f"team:{branch}"
            ]
        if url.path == f"/projects/{OWN}/merge_requests" and query["state"] == "merged":
            return [
                {
                    "merged_at": time,
                    "sha": head,
                    "source_branch": branch,
                    "source_project_id": source,
                    "target_branch": into,
                    "target_project_id": OWN,
                }
                for branch, head, time, source, into in self.requests
                if query["source_branch"] == branch
            ]
        return None
