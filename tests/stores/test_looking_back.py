"""Earlier results in a bucket."""

from tests.integration.test_looking_back import (
    check_looking_back,
    experimenting,
    three_attempts,
)


def test_looking_back_needs_only_the_right_to_read(make_project, s3_server, bucket):
    project = experimenting(
        make_project,
        f"{bucket}/data",
        {"credentials": "s3"},
        credentials={"s3": s3_server.credentials},
    )
    three_attempts(project)
    s3_server.requests.clear()
    check_looking_back(project)
    assert {method for method, _ in s3_server.requests} <= {"GET", "HEAD"}
