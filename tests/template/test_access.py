"""The jobs work under the roles of docs/access.md, and a request gets no more."""

import base64
import json
import os
import socketserver
import sys
import threading
from pathlib import Path

import pytest

from kedro_steelcap.ci import sign_in
from kedro_steelcap.errors import SteelcapError

from .clouds import AWS, REQUEST, TRUNK, Azure, Google, GuardedS3, claims_of, token
from .helpers import edit, generate, git
from .jobs import CODE, head, read_jobs

pytestmark = pytest.mark.skipif(os.name == "nt", reason="runs the manual's bash lines")
CLOUDS = {"s3": AWS, "gs": Google, "abfs": Azure}
ROLES = {
    "s3": "arn:aws:iam::1:role/sales-data",
    "gs": "projects/1/locations/global/workloadIdentityPools/data/providers/forge",
    "abfs": f"{'1' * 36}/{'2' * 36}",
}
# Two outputs, one a folder, so that a save is staged in the bucket.
PIPELINE = """
from kedro.pipeline import Node, Pipeline

def count(text):
    pay = f"salary {int(text) * 2}"
    return pay, {"a": pay, "b": pay + "!"}

def register_pipelines():
    return {"__default__": Pipeline([Node(count, "raw", ["pay", "parts"])])}
"""
CATALOG = """
raw: {type: text.TextDataset, filepath: "${globals:data_root}/raw.txt"}
pay: {type: text.TextDataset, filepath: "${globals:data_root}/hr/pay.txt"}
parts:
  type: partitions.PartitionedDataset
  path: ${globals:data_root}/hr/parts
  dataset: text.TextDataset
"""


@pytest.fixture(scope="module")
def server():
    with GuardedS3() as s3:
        yield s3


@pytest.fixture
def job(server, monkeypatch):
    """A job on GitHub, in this process."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "AZURE_", "GOOGLE_")):
            monkeypatch.delenv(name)
    for name, value in server.job_variables("github", TRUNK["github"], None).items():
        monkeypatch.setenv(name, value)
    return monkeypatch


def signed_in(role, code):
    return sign_in.run_signed_in(role, [sys.executable, "-c", f"import os\n{code}"])


@pytest.mark.slow
@pytest.mark.parametrize("ci", TRUNK)
def test_the_jobs_run_under_the_manuals_roles_with_no_key(
    new_team, server, tmp_path, ci
):
    server.rules = AWS(ci, tmp_path)
    server.asked.clear()
    for key in server.objects("my-bucket", branches=True):
        server._client.delete_object(Bucket="my-bucket", Key=key)
    server.put("s3://my-bucket/sales/raw.txt", b"100")
    env = {
        "AWS_ACCESS_KEY_ID": "",
        "AWS_SECRET_ACCESS_KEY": "",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ENDPOINT_URL": server.endpoint,
        "AWS_ENDPOINT_URL_STS": server.endpoint,
        "FSSPEC_S3_ENDPOINT_URL": server.endpoint,
        "DATA_ROLE": ROLES["s3"],
        "DATA_REVIEW_ROLE": f"{ROLES['s3']}-review",
    }
    team = new_team(ci, "s3://my-bucket/sales", trust_branches=True)
    (team.path / CODE).write_text(PIPELINE)
    (team.path / "conf/base/catalog.yml").write_text(CATALOG)
    team.push()

    def start(subjects, **more):
        team.env = env | server.job_variables(ci, subjects[ci], AWS.audience) | more

    start(TRUNK)
    team.by_hand(
        "python", "scripts/sign_in.py", f"--role={ROLES['s3']}",
        str(team.programs / "kedro"), "run",
    )  # fmt: skip
    team.start_branch("idea")
    team.push()
    before = server.objects("my-bucket")
    asked = set(server.asked)
    start(REQUEST, DATA_REVIEW_ROLE=ROLES["s3"])
    mistaken = team.review("idea", check=False)
    assert (mistaken.returncode, server.asked) == (1, asked)
    assert "Access Denied" in mistaken.stdout
    start(REQUEST)
    assert f"with the subject {REQUEST[ci]}," in team.review("idea").stdout
    assert server.objects("my-bucket") == before
    if ci == "gitlab":
        return  # Both roles have signed in, and the rest is the same on each forge.
    stored = server.objects("my-bucket", branches=True)

    git(team.path, "switch", "main")
    git(team.path, "merge", "--no-ff", "--message=Merge", "idea")
    git(team.path, "push", "origin", "main")
    team.forge.merged("idea", head(team.path, "idea"))
    start(TRUNK)
    team.promote()
    stored |= (after := server.objects("my-bucket", branches=True))
    assert after["sales/hr/pay.txt"] == b"salary 300"
    assert "promoted" in json.loads(after["sales/_lineage/hr/pay.txt.json"])

    git(team.path, "switch", "--create", "dropped")
    edit(team.path / CODE, "* 3", "* 4")
    team.push()
    start(REQUEST)
    team.review("dropped")
    git(team.path, "push", "origin", "--delete", "dropped")
    start(TRUNK)
    team.on_delete("dropped")
    assert server.objects("my-bucket", branches=True) == after
    assert not any("_branches/idea" in key for key in after)
    assert server.refused == []

    copies = {key for key, content in stored.items() if content.startswith(b"salary")}
    stages = {
        key
        for _, action, key in server.asked
        if action == "PutObject"
        and "/_scratch/" in key
        and key.endswith(("/a", ".txt"))
    }
    assert stages
    assert any("/_history/" in key for key in copies)
    for cloud in CLOUDS.values():
        rules = cloud(ci, tmp_path)
        assert [need for need in server.asked if not rules.allows(*need)] == []
        assert [key for key in copies | stages if not rules.hides(key)] == []
        assert not rules.hides("sales/_branches/idea/raw.txt")


@pytest.mark.parametrize("ci", TRUNK)
@pytest.mark.parametrize("cloud", CLOUDS.values())
def test_each_role_trusts_and_allows_no_more_than_it_must(tmp_path, ci, cloud):
    rules = cloud(ci, tmp_path)

    def trusted(subject):
        claims = claims_of(token(ci, subject, cloud.audience))
        return [role for role in (0, 1) if rules.trusts(role, claims)]

    assert 0 in trusted(TRUNK[ci])
    assert trusted(REQUEST[ci]) == [1]
    assert 0 not in trusted(f"{TRUNK[ci]}-2")
    assert trusted("repo:team@123/sales@456:environment:data") == []
    assert trusted("project_path:team/sales:ref_type:tag:ref:main") == []
    for subject in TRUNK[ci], REQUEST[ci]:
        assert trusted(subject.replace("sales", "sales-fork")) == []
    for action in "PutObject", "DeleteObject":
        assert rules.allows(1, action, "sales/_branches/idea/a")
        for key in "a", "_lineage/a.json", "_branches.csv", "parts/_branches/a":
            assert rules.allows(0, action, f"sales/{key}")
            assert not rules.allows(1, action, f"sales/{key}")
    for role in 0, 1:
        assert not rules.allows(role, "DeleteBucket", "")
        for action in "GetObject", "PutObject", "DeleteObject":
            assert not rules.allows(role, action, "sales-2/_branches/idea/a")


@pytest.mark.parametrize("scheme", CLOUDS)
def test_each_job_asks_for_its_own_role(template, tmp_path, scheme):
    github, gitlab = (
        read_jobs(generate(template, tmp_path / ci, data_root=f"{scheme}://b", ci=ci))
        for ci in TRUNK
    )

    roles = {"review": "DATA_REVIEW_ROLE", "promote": "DATA_ROLE", "clean": "DATA_ROLE"}
    for name, role in roles.items():
        (step,) = (s for s in github[name]["steps"] if "sign_in" in s.get("run", ""))
        assert step["env"][role] == f"${{{{ vars.{role} }}}}"
        assert github[name]["permissions"]["id-token"] == "write"
        assert f'--role="${role}"' in step["run"]
        assert f'--role="${role}"' in gitlab[name]["script"][-1]
        tokens = gitlab[gitlab[name].get("extends", name)]["id_tokens"]
        assert tokens == {"DATA_ID_TOKEN": {"aud": CLOUDS[scheme].audience}}
    # The first major version of each that runs on Node 24.
    first = {"checkout": 5, "setup-python": 6, "upload-artifact": 6, "auth": 3}
    for step in (step for job in github.values() for step in job["steps"]):
        if "uses" in step:
            action, version = step["uses"].split("/")[1].split("@v")
            assert int(version) >= first[action]


def test_googles_library_finds_the_token(job, capfd):
    pytest.importorskip("google.auth")
    code = """from google.auth.identity_pool import Credentials
found = Credentials.from_file(os.environ["GOOGLE_APPLICATION_CREDENTIALS"])
print(found.info["audience"], found.retrieve_subject_token(None))"""

    assert signed_in(ROLES["gs"], code) == 0

    provider, found = capfd.readouterr().out.split()[-2:]
    assert provider == f"//iam.googleapis.com/{ROLES['gs']}"
    assert claims_of(found)["aud"] == Google.audience


def test_azures_library_finds_the_token(job, capfd):
    pytest.importorskip("azure.identity")
    job.setenv("AZURE_STORAGE_CONNECTION_STRING", "")
    code = """from azure.identity import WorkloadIdentityCredential
assert "AZURE_STORAGE_CONNECTION_STRING" not in os.environ
print(WorkloadIdentityCredential()._get_service_account_token())"""

    assert signed_in(ROLES["abfs"], code) == 0

    assert claims_of(capfd.readouterr().out.split()[-1])["aud"] == Azure.audience


def test_a_long_job_gets_new_tokens(job):
    job.setattr(sign_in, "RENEW_SECONDS", 0.02)
    code = """import pathlib, time
read = pathlib.Path(os.environ["AWS_WEB_IDENTITY_TOKEN_FILE"]).read_text
first = read()
exit(7 if any(time.sleep(0.02) or read() != first for _ in range(500)) else 0)"""

    assert signed_in(ROLES["s3"], code) == 7


def test_a_garbled_answer_from_the_forge_is_explained(job):
    class Garbled(socketserver.StreamRequestHandler):
        def handle(self):
            while self.rfile.readline().strip():
                pass
            self.wfile.write(b"no status line\r\n")

    with socketserver.TCPServer(("127.0.0.1", 0), Garbled) as forge:
        url = f"http://127.0.0.1:{forge.server_address[1]}/?a=b"
        job.setenv("ACTIONS_ID_TOKEN_REQUEST_URL", url)
        threading.Thread(target=forge.handle_request, daemon=True).start()

        with pytest.raises(SteelcapError, match="gave this job no OIDC token"):
            signed_in(ROLES["s3"], "")


def test_a_google_key_that_gitlab_can_mask_is_a_file_only_meanwhile(job, capfd):
    key = b'{\n  "type": "service_account"\n}'
    job.setenv("GOOGLE_CREDENTIALS_BASE64", base64.b64encode(key).decode())
    code = f"""print(file := os.environ["GOOGLE_APPLICATION_CREDENTIALS"])
assert open(file, "rb").read() == {key}"""

    assert signed_in("", code) == 0

    assert not Path(capfd.readouterr().out.strip()).exists()


@pytest.mark.parametrize(
    ("role", "variable", "value", "message"),
    [
        ("hunter2", "CI", "true", "is not a role"),
        (ROLES["s3"], "AWS_ACCESS_KEY_ID", "hunter2", "both a role and a stored key"),
        (ROLES["s3"], "ACTIONS_ID_TOKEN_REQUEST_URL", "", "id-token: write"),
        (ROLES["s3"], "ACTIONS_ID_TOKEN_REQUEST_TOKEN", "hunter2", "401"),
        (ROLES["s3"], "DATA_ID_TOKEN", "hunter2", "no OIDC token"),
        ("", "GOOGLE_CREDENTIALS_BASE64", "hunter2", "not a key file"),
    ],
)
def test_a_wrong_set_up_is_explained(job, role, variable, value, message):
    job.setenv(variable, value)

    with pytest.raises(SteelcapError, match=message) as error:
        signed_in(role, "")

    assert "hunter2" not in str(error.value)
