"""On GCS and Azure, the jobs' commands ask only what docs/access.md's rules allow."""

import os

import pytest

from tests.integration.test_promote import gives, leave
from tests.support.project import parts, text
from tests.template.clouds import Azure, Google, WatchedAzure, google_needs

pytestmark = pytest.mark.skipif(os.name == "nt", reason="runs the manual's bash lines")
TRUNK, REVIEW = 0, 1


@pytest.fixture(params=[Google, Azure])
def cloud(request, tmp_path):
    """Its rules, a bucket, credentials, and what was asked since the last look."""
    rules = request.param("github", tmp_path)
    if request.param is Google:
        gcs = request.getfixturevalue("gcs_server")
        google_needs(gcs)
        yield rules, gcs.new_bucket(), gcs.credentials, lambda: google_needs(gcs)
        return
    azurite = request.getfixturevalue("azurite")
    with WatchedAzure(azurite) as proxy:
        yield rules, azurite.new_bucket(), proxy.credentials, proxy.take_needs


@pytest.mark.slow
def test_a_review_and_the_trunks_jobs_stay_within_their_roles(make_project, cloud):
    rules, bucket, credentials, needs = cloud
    root = f"{bucket}/sales"
    catalog = {
        "odd": text(f"{root}/hr/odd.txt", credentials="store"),
        "p": parts(f"{root}/hr/p", credentials="store"),
    }
    project = make_project(
        catalog, f"store={root!r}", credentials={"store": credentials}
    )

    def check(role, action, key):
        asked = needs()
        assert [need for need in asked if not rules.allows(role, *need)] == []
        assert (action, f"sales/{key}") in asked

    for branch, role, home in ("main", TRUNK, ""), ("dev", REVIEW, "_branches/dev/"):
        project.switch(branch)
        project.set_nodes(gives((branch, {"a": branch}), ["odd", "p"]))
        project.commit()
        project.cli("build")
        if role == REVIEW:
            project.cli("branch", "diff", "--markdown")
            project.cli("lineage", "--html", str(project.data / "lineage.html"))
        check(role, "PutObject", f"{home}hr/p/a.txt")
    leave(project)
    project.cli("branch", "promote", "dev", "--cautious")
    check(TRUNK, "PutObject", "hr/p/a.txt")
    project.cli("branch", "clean", "-b", "dev", "--only-built")
    check(TRUNK, "DeleteObject", "_branches/dev/hr/p/a.txt")
