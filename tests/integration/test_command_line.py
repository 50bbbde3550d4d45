import os

import pytest

from tests.support.project import custom, text


def test_a_refused_run_is_one_short_message(make_project):
    project = make_project({"x": custom("Service", address="x.txt")})
    project.set_nodes('nodes.gives("a", "x")')
    project.switch("dev")
    output = project.kedro("run", code=1)
    assert (
        "Error: No node ran.\n'x' (Service) cannot be saved on branch 'dev'" in output
    )
    assert "Traceback" not in output


def test_a_name_with_brackets_is_logged_as_text(make_project):
    project = make_project({"x": text("data/x.txt")})
    project.set_nodes('nodes.gives("a", "x")')
    assert "'[/b]'" in project.kedro("run", env={"STEELCAP_BRANCH": "[/b]"})


@pytest.mark.skipif(os.name == "nt", reason="needs a pseudo-terminal")
@pytest.mark.parametrize(("answer", "is_kept"), [("n", True), ("", True), ("y", False)])
def test_clean_asks_first_on_a_terminal(make_project, answer, is_kept):
    project = make_project({"x": text("data/x.txt")})
    project.switch("dev")
    project.save("x", "dev")
    keyboard, terminal = os.openpty()
    os.write(keyboard, f"{answer}\n".encode())
    output = project.kedro("branch", "clean", stdin=terminal, code=int(is_kept))
    os.close(keyboard)
    os.close(terminal)
    assert "remove  data/_branches/dev/x.txt\nRemove 1 copy?" in output
    assert project.catalog().exists("x") == is_kept


def test_catalog_commands_show_the_real_entries(make_project):
    project = make_project({"x": text("data/x.txt"), "{n}.t": text("data/{n}.txt")})
    project.set_nodes('node(nodes.same, "x", "y.t")')
    project.switch("dev")
    for command in ("describe-datasets", "resolve-patterns"):
        output = project.kedro("catalog", command)
        assert "TextDataset" in output
        assert "steelcap" not in output.lower().replace(str(project.path).lower(), "")
        assert "_branches" not in output
