"""Several people's clones of one bare remote, on one shared data root."""

from tests.support.project import text

NODES = """
    node(nodes.join, ["raw", "params:word"], "model", name="train"),
    node(nodes.shout, "model", "report", name="report"),
"""


class Team:
    def __init__(self, make_project, tmp_path, monkeypatch, **entries):
        self.store, self.remote = tmp_path / "store", tmp_path / "remote.git"
        self._folder, self._monkeypatch = tmp_path, monkeypatch
        for variable in ("GIT_AUTHOR_NAME", "GIT_COMMITTER_NAME"):
            monkeypatch.delenv(variable)
        files = {n: text(self.store / f"{n}.txt") for n in ("raw", "model", "report")}
        first = self.ann = make_project(files | entries, folder="Ann", git=False)
        first.write("conf/base/globals.yml", f"data_root: {self.store.as_posix()}")
        first.write(".gitignore", "data\n__pycache__\nconf/local\n")
        first.set_nodes(NODES)
        first.git("init", "-b", "main")
        first.git("config", "user.name", "Ann")
        first.git("init", "--bare", "-b", "main", str(self.remote))
        first.git("remote", "add", "origin", self.remote.as_uri())
        publish(first, "one")
        self.store.mkdir()
        (self.store / "raw.txt").write_text("raw")

    def join(self, name, *options):
        project = self.ann.clone(self.remote, self._folder / name, *options)
        project.git("config", "user.name", name)
        return project


def choose(project, word):
    project.write("conf/base/parameters.yml", f"word: {word}")


def publish(project, word):
    choose(project, word)
    project.commit()
    project.git("push", "-u", "origin", "HEAD")
