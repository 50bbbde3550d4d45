import pandas as pd
import pytest

from kedro_steelcap import step
from tests.integration.test_build import plan
from tests.integration.test_promote import leave, promote
from tests.integration.test_step_data import FRAME, entry
from tests.support.notebooks import OPENING, notebook, set_steps
from tests.support.project import parts


@pytest.fixture
def project(make_project, s3_server, bucket):
    place = {"root": bucket, "credentials": "s3"}
    entries = {
        "raw": entry(**place),
        "out": entry("out", **place),
        "p": parts(f"{bucket}/p", credentials="s3"),
    }
    project = make_project(entries, credentials={"s3": s3_server.credentials})
    project.write("conf/base/globals.yml", f"data_root: {bucket}")
    for version in ("9", "10"):
        s3_server.put(f"{bucket}/fr/step_raw/v_{version}/x.txt", version.encode())
    s3_server.put(f"{bucket}/p/a.txt", b"a")
    yield project
    step.reopen(None)


def test_a_notebook_on_a_branch_in_a_bucket(project, s3_server, bucket):
    code = 'step.save(step.load("raw") + step.load("p")["a"](), "out")'
    project.write("a.ipynb", notebook(OPENING, code))
    set_steps(project, 'notebook_node("a.ipynb", ["raw", "p"], "out")')
    project.commit()
    trunk = s3_server.objects(bucket)
    project.switch("dev")
    project.cli("build")
    assert s3_server.objects(bucket) == trunk
    leave(project)
    assert promote(project) == ({"out"}, {})
    project.cli("branch", "clean", "-b", "dev")
    assert (project.load("out"), plan(project)) == ("10a", {})
    assert s3_server.objects(bucket, branches=True) == s3_server.objects(bucket)


def test_keywords_reach_the_data_root_with_the_catalogs_credentials(
    project, s3_server, bucket
):
    trunk = s3_server.objects(bucket)
    project.switch("dev")
    project.activate()
    assert step.load(attrs="fr", step="raw") == "10"
    step.set_defaults(step="new", file_name="a b.csv")
    step.save(FRAME, method=pd.DataFrame.to_csv, index=False)
    assert step.load().equals(FRAME)
    assert step.load(method=pd.read_csv).equals(FRAME)
    codes = pd.DataFrame({"zip": ["00123", "NA"]})
    step.save(codes)
    assert step.load().equals(codes)
    assert "step_new" in project.cli("lineage")
    project.cli("branch", "clean")
    assert s3_server.objects(bucket, branches=True) == trunk
