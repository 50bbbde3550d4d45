"""What a node uses by itself counts in a plan and in a promotion."""

import hashlib
import sys
import textwrap
import time

import pytest
from kedro.framework.session import KedroSession

from tests.support.project import parts, text, tree

SOURCE = """
import datetime, functools, glob, importlib, os, subprocess, sys, tempfile, time
from pathlib import Path
from kedro.pipeline import Pipeline, node
from kedro_datasets.text import TextDataset

@functools.cache
def cached():
    return Path("q.sql").read_text()

class Joined(TextDataset):
    def load(self):
        return super().load() + Path("q.sql").read_text()

def first(raw, size):
{body}

def second(value):
    return {second}

def register_pipelines():
    return dict(__default__=Pipeline([
        node(first, ["raw", "params:size"], "{middle}", name="first", tags={tags}),
        node(second, "{middle}", "out", name="second"),
    ]))
"""
ENTRIES = {name: text(f"data/{name}.txt") for name in ("raw", "middle", "out")}


@pytest.fixture
def built(make_project, monkeypatch):
    monkeypatch.delenv("REGION", raising=False)

    def build(body, *options, entries=(), hooks="", **more):
        project = make_project(ENTRIES | dict(entries))
        body = textwrap.indent(body if "\n" in body else f"return str({body})", "    ")
        settings = {"second": "repr(type(value))", "middle": "middle", "tags": []}
        source = SOURCE.format(body=body, **settings | more)
        project.write("src/demo/pipeline_registry.py", source)
        if hooks:
            project.write("src/demo/settings.py", HOOKS.format(hooks))
        project.write("conf/base/parameters.yml", "size: 1")
        for name in ("data/raw.txt", "q.sql", "in/a.txt"):
            project.write(name, "1")
        project.write("src/demo/plugin.py", "def rate():\n    return 1")
        project.commit()
        project.cli("build", *options)
        return project

    return build


HOOKS = """
from kedro.framework.hooks import hook_impl
from kedro_steelcap import Steelcap

class Other:
    @hook_impl
    {}

HOOKS = (Steelcap(), Other())
"""


def stale(project, *options):
    nodes = project.cli("plan", "--json", *options)["nodes"]
    return {n["name"]: n["reasons"] for n in nodes if n["state"] == "stale"}


@pytest.mark.parametrize(
    ("body", "file", "content", "reason"),
    [
        ('Path("q.sql").read_text()', "q.sql", "2", "`q.sql` changed"),
        ('open("q.sql").close()', "q.sql", None, "`q.sql` is gone"),
        ('os.path.exists("flag")', "flag", "", "`flag` is there now"),
        ('glob.glob("in/*.txt")', "in/b.txt", "", "`in` gained or lost files"),
        (
            'importlib.import_module("demo." + "plugin").rate()',
            "src/demo/plugin.py",
            "def rate():\n    return 2",
            "module `demo.plugin` changed",
        ),
        ('yield Path("q.sql").read_text()\n', "q.sql", "2", "`q.sql` changed"),
    ],
)
def test_the_plan_names_the_cause(built, body, file, content, reason):
    project = built(body)
    project.write("other.txt", "")
    assert stale(project) == {}
    if content is None:
        (project.path / file).unlink()
    else:
        project.write(file, content)
    assert stale(project) == {"first": [reason]}


@pytest.mark.parametrize("runner", ["Sequential", "Thread", "Parallel"])
def test_it_is_passed_on_through_memory(built, runner):
    body = 'Path("q.sql").read_text()'
    project = built(body, f"--runner={runner}Runner", middle="memory", second="value")
    assert stale(project) == {}
    project.write("q.sql", "2")
    assert stale(project)["first"] == ["`q.sql` changed"]
    project.cli("build")
    assert project.load("out") == "2"
    assert "reads q.sql" in project.cli("lineage", "out")


@pytest.mark.parametrize(
    "body",
    [
        "with mp.Pool(1, open, ['q.sql']) as pool: pool.map(abs, [1])",
        "class Own(mp.Process):\n    def run(self): open('q.sql').close()\n"
        "own = Own(); own.start(); own.join()",
    ],
    ids=["initializer", "subclass"],
)
@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_all_that_a_process_does_is_watched(built, body):
    top = "import multiprocessing\nmp = multiprocessing.get_context('fork')"
    project = built(f"{top}\n{body}\nreturn ''")
    project.write("q.sql", "2")
    assert stale(project) == {"first": ["`q.sql` changed"]}


def test_filling_a_joblib_cache_leaves_a_node_fresh(built):
    body = "import joblib\nreturn joblib.Memory('cache').cache(second)(1)"
    assert stale(built(body)) == {}


def test_a_partitions_function_is_watched(built):
    body = 'return {"a": lambda: Path("q.sql").read_text()}\n'
    project = built(body, entries={"middle": parts("data/middle")})
    project.write("q.sql", "2")
    assert stale(project) == {"first": ["`q.sql` changed"]}


def test_a_cached_helpers_file_counts_for_each_node(built):
    project = built("cached()[:0]", second="cached()")
    project.write("q.sql", "2")
    project.cli("build")
    assert project.load("out") == "2"


def test_the_load_of_a_users_class_is_watched(built):
    entry = text("data/raw.txt") | {"type": "demo.pipeline_registry.Joined"}
    project = built("raw", entries={"raw": entry})
    project.switch("dev")
    assert stale(project) == {}
    project.write("q.sql", "2")
    assert stale(project) == {"first": ["`q.sql` changed"]}


def test_a_nodes_own_temporary_files_do_not_count(built):
    project = built(
        "with tempfile.TemporaryDirectory() as folder:\n"
        '    Path(folder, "a").write_text(raw)\n'
        '    return str(os.listdir(folder)) + Path(folder, "a").read_text()'
    )
    assert stale(project) == {}


def test_each_of_many_files_counts(built):
    project = built('sum(len(f.read_text()) for f in sorted(Path("in").iterdir()))')
    for number in range(300):
        project.write(f"in/{number:03}.txt", "1")
    project.cli("build")
    assert stale(project) == {}
    project.write("in/299.txt", "22")
    assert stale(project) == {"first": ["`in` changed", "a file in `in` changed"]}


def test_a_variable_counts_and_is_not_given_away(built, monkeypatch):
    project = built('len(os.getenv("REGION", ""))')
    assert stale(project) == {}
    monkeypatch.setenv("REGION", "north-secret")
    assert stale(project) == {"first": ["`REGION` changed"]}
    project.cli("build")
    assert stale(project) == {}
    assert b"north-secret" not in b"".join(tree(project.data).values())

    monkeypatch.setenv("STEELCAP_KEY", "the team's long key")
    assert stale(project) == {
        "first": ["`REGION` was recorded with another STEELCAP_KEY"]
    }
    project.cli("build")
    (project.path / ".steelcap/key").unlink()
    assert stale(project) == {}


def test_a_sample_is_not_promoted(built, monkeypatch):
    project = built('list(range(10))[: int(os.getenv("SAMPLE", 10))]')
    project.switch("dev")
    monkeypatch.setenv("SAMPLE", "2")
    project.cli("build")
    monkeypatch.delenv("SAMPLE")
    project.switch("main")
    outcome = project.cli("branch", "promote", "dev", "--json")
    assert outcome["promoted"] == []
    assert "`SAMPLE` changed" in outcome["left"][0]["reason"]
    assert project.load("middle") == str(list(range(10)))


@pytest.mark.parametrize(
    ("body", "doubt"),
    [
        ("datetime.date.today()", "reads the clock"),
        ('subprocess.call([sys.executable, "-V"])', "runs another program"),
    ],
)
@pytest.mark.parametrize("tags", [[], ["pure"]])
def test_in_doubt_it_runs_unless_it_is_pure(built, body, doubt, tags):
    reasons = stale(built(body, tags=tags)).get("first", [])
    assert [doubt in reason for reason in reasons] == ([] if tags else [True])


def test_the_clock_counts_in_a_module_loaded_by_name_and_in_a_load(built):
    project = built('importlib.import_module("demo.plugin").rate()')
    today = "import datetime\n\ndef rate():\n    return datetime.date.today()"
    project.write("src/demo/plugin.py", today)
    project.cli("build")
    assert "it reads the clock" in str(stale(project)["first"])

    source = project.path / "src/demo/pipeline_registry.py"
    dated = "super().load() + time.ctime()"
    project.write(source, source.read_text().replace("super().load()", dated))
    entry = "{type: demo.pipeline_registry.Joined, filepath: data/raw.txt}"
    project.write("conf/local/catalog.yml", f"raw: {entry}")
    project.cli("build")
    assert "the load of `raw` reads the clock" in str(stale(project)["first"])


def test_a_new_variable_counts_where_all_are_searched(built, monkeypatch):
    project = built('[name for name in os.environ if name == "REGION"]')
    monkeypatch.setenv("REGION", "north")
    assert "the environment has other variables" in stale(project)["first"]


def test_a_stopwatch_is_not_the_clock(built):
    body = "start = time.time()\nprint(time.time() - start)\nreturn raw"
    assert stale(built(body)) == {}


def test_the_parameter_that_it_received_is_recorded(built):
    hook = "def after_dataset_loaded(self, data):\n        isinstance(data, list) and data.pop()"  # noqa: E501
    project = built("size", hooks=hook)
    project.write("conf/base/parameters.yml", "size: [1, 2]")
    project.cli("build")
    assert project.load("middle") == "[1]"
    assert "it was given another `size` by a hook" in stale(project)["first"]


@pytest.mark.parametrize("name", [".env", "conf/local/db.txt", "secrets/db", "pin.txt"])
def test_a_secret_file_cannot_be_guessed_from_its_record(built, name):
    project = built(f"os.path.exists({name!r}) and len(Path({name!r}).read_text())")
    project.write(name, "1234")
    project.cli("build")
    assert stale(project) == {}
    guess = hashlib.sha256(b"1234").hexdigest()[:16].encode()
    assert guess not in b"".join(tree(project.data).values())
    project.write(name, "4321")
    assert stale(project) == {"first": [f"`{name}` changed"]}


def test_a_cache_that_outlives_its_file_is_not_trusted(built):
    project = built("cached()")
    project.write("q.sql", "2")
    with KedroSession.create(project.path) as session:
        session.run()
    assert project.load("middle") == "1"
    assert stale(project)["first"] == [
        "it may have had an earlier `q.sql` from a cache"
    ]
    project.cli("build")
    assert (project.load("middle"), stale(project)) == ("2", {})


CHUNKS = """import duckdb
a, b = duckdb.connect(), duckdb.connect()
b.execute("CREATE TABLE t (x INT)")
a.execute("SELECT r.range FROM range(10000) r, read_csv('q.sql', header = false)")
while len(chunk := a.fetch_df_chunk()):
    b.from_df(chunk).insert_into("t")
return str(b.sql("SELECT count(*) FROM t").fetchall()[0][0])"""


def test_a_duckdb_node_stores_every_chunk_and_goes_idle(built):
    project = built(CHUNKS)
    assert project.load("middle") == "10000"
    assert stale(project) == {}
    project.write("q.sql", "2")
    assert stale(project) == {"first": ["`q.sql` changed"]}


SHARED = {
    "jinja": (
        "import jinja2\nENV = jinja2.Environment(loader=jinja2.FileSystemLoader('.'))",
        "ENV.get_template(NAME()).render()",
    ),
    "property": (
        "class Queries:\n    @functools.cached_property\n"
        "    def text(self): return Path(NAME()).read_text()\nQUERIES = Queries()",
        "QUERIES.text",
    ),
    "memo": (
        "def memo(f):\n    known = []\n"
        "    return lambda: (known or known.extend([f()]) or known)[0]\n"
        "@memo\ndef query(): return Path(NAME()).read_text()",
        "query()",
    ),
    "late": ("def late():\n    from demo.late import TEXT\n    return TEXT", "late()"),
}


@pytest.mark.parametrize(
    ("kind", "runner"),
    [(kind, "Sequential") for kind in SHARED] + [("jinja", "Thread")],
)
def test_a_file_behind_a_shared_object_counts_for_each_node(built, kind, runner):
    top, use = SHARED[kind]
    project = built("raw")
    source = (project.path / "src/demo/pipeline_registry.py").read_text()
    source = source.replace("str(raw)", f"{use}[:0]").replace("repr(type(value))", use)
    source += f"\n{top}\ndef NAME(): return 'Q.SQL'.lower()\n"
    project.write("src/demo/pipeline_registry.py", source)
    late = "import pathlib\nTEXT = pathlib.Path('Q.SQL'.lower()).read_text()"
    project.write("src/demo/late.py", late)
    for content in "234":
        project.write("q.sql", content)
        project.cli("build", f"--runner={runner}Runner")
        assert (project.load("out"), stale(project)) == (content, {})


HOLDING = """
import functools, jinja2
from pathlib import Path
from kedro.pipeline import Pipeline, node
ENV = jinja2.Environment(loader=jinja2.FileSystemLoader('.'))
def render(raw, env): return env.get_template('Q.SQL'.lower()).render()
def closure(env): return lambda raw: render(raw, env)
class Query:
    @functools.cached_property
    def text(self): return Path('Q.SQL'.lower()).read_text()
    def __call__(self, raw): return self.text
def register_pipelines():
    query = Query()
    return dict(__default__=Pipeline([
        node({0}, "raw", "middle", name="first"),
        node({1}, "middle", "out", name="second"),
    ]))
"""


@pytest.mark.parametrize(
    "functions",
    [
        ("functools.partial(render, env=ENV)", "closure(ENV)"),
        ("lambda raw: render(raw, ENV)", "lambda raw, env=ENV: render(raw, env)"),
        ("query", "query.__call__"),
    ],
)
def test_so_does_one_behind_an_object_that_their_functions_hold(built, functions):
    project = built("raw")
    project.write("src/demo/pipeline_registry.py", HOLDING.format(*functions))
    project.cli("build")
    assert stale(project) == {}
    project.write("q.sql", "2")
    assert stale(project) == {n: ["`q.sql` changed"] for n in ("first", "second")}


def test_an_empty_tuple_is_no_shared_object(built):
    body = "(lambda none=(): Path('q.sql').read_text())() + str(NONE)"
    project = built(body, second="str(ALSO)\nNONE, ALSO = (), ()")
    project.write("q.sql", "2")
    assert list(stale(project)) == ["first"]


def test_a_node_in_doubt_does_not_infect_those_that_reach_its_objects(built):
    body = "subprocess.run([sys.executable, '-V']) and SHARED and 1"
    project = built(body, second="str(len(SHARED))\nSHARED = [bytearray()]")
    assert list(stale(project)) == ["first"]


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="needs tzset")
@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("datetime.datetime.fromtimestamp(0)", {"first": ["the time zone changed"]}),
        ("datetime.datetime.fromtimestamp(0, datetime.timezone.utc)", {}),
    ],
)
def test_the_time_zone_counts_only_where_it_is_used(built, monkeypatch, body, expected):
    project = built(body)
    assert stale(project) == {}
    try:
        with monkeypatch.context() as patch:
            patch.setenv("TZ", "XYZ-11:15")
            time.tzset()
            assert stale(project) == expected
    finally:
        time.tzset()


@pytest.mark.parametrize(
    ("value", "word"), [("today", "today"), ("d < current_date", "current_date")]
)
def test_a_parameter_may_be_the_clock(built, value, word):
    project = built("size")
    project.write("conf/base/parameters.yml", f"size:\n  end: {value}")
    project.cli("build")
    assert stale(project) == {"first": [f"it reads the clock, through `{word}`"]}


@pytest.mark.parametrize(
    "source",
    [
        "END = 'today'\ndef end(): return END",
        "SPAN = {'end': 'today'}\ndef end(): return SPAN['end']",
        "def end(day='today'): return day",
    ],
)
def test_a_constant_may_be_the_clock(built, source):
    project = built("size")
    project.write("src/demo/days.py", source)
    project.write(
        "src/demo/pipeline_registry.py",
        "from kedro.pipeline import Pipeline, node\nfrom demo.days import end\n"
        "def register_pipelines():\n"
        " return dict(__default__=Pipeline([node(end, None, 'out', name='end')]))",
    )
    project.cli("build")
    assert stale(project) == {"end": ["it reads the clock, through `today`"]}


def native(path):
    """Return a body that reads a file in a way that no watch sees."""
    return f"import io\nwith io.FileIO({path}) as file: return file.read().decode()"


@pytest.mark.parametrize(
    ("path", "reason"),
    [
        ("'in/a.txt'", "`in/a.txt` changed"),
        ("'in/' + chr(97) + '.txt'", "`in` changed"),
        ("Path(__file__).parents[2] / 'in' / 'A.TXT'.lower()", "`in` changed"),
    ],
)
def test_a_named_path_is_an_input(built, path, reason):
    project = built(native(path))
    project.write("in/.DS_Store", "")
    project.write("in/password.txt", "")
    assert stale(project) == {}
    project.write("in/a.txt", "2")
    assert stale(project) == {"first": [reason]}


def test_a_path_that_parameters_name_is_an_input(built):
    project = built(native("size == 1 and 'q.sql' or os.path.join(*size.values())"))
    project.write("conf/base/parameters.yml", "size: {folder: data, file: w.bin}")
    project.write("data/w.bin", "1")
    project.cli("build")
    project.write("data/w.bin", "2")
    assert stale(project) == {"first": ["`data/w.bin` changed"]}


def test_common_words_and_own_outputs_are_no_inputs(built):
    words = ["src", "data", ".", "..", "/", "/tmp", "/usr", "~/", "data/middle.txt"]
    project = built(f"({words}, __file__)", second="'data/out.txt'")
    project.run_registered()
    project.write("data/other.txt", "")
    project.write("src/demo/other.py", "")
    assert stale(project) == {}
    assert "names" not in project.cli("lineage", "out")


def test_the_names_of_a_projects_usual_parts_are_plain_words(built):
    words = ["docs", "tests", "notebooks", "conf", "README.md", ".git", ".steelcap"]
    project = built(f"({words}, 'w.bin', 'logs')")
    project.write(".git/logs/a", "1")
    files = ["docs/w.bin", "docs/a.md", "tests/a.py", "notebooks/a.txt", "README.md"]
    for name in files:
        project.write(name, "1")
    project.run_registered()
    for name in [*files, "conf/notes.txt", ".git/logs/a"]:
        project.write(name, "2")
    assert stale(project) == {"first": ["`docs/w.bin` changed"]}


def test_a_named_folder_of_secrets_is_recorded_with_the_key(built, monkeypatch):
    project = built("'conf/local'")
    project.write("conf/local/db.txt", "hunter2")
    project.run_registered()
    monkeypatch.setenv("STEELCAP_KEY", "another key of many letters")
    reason = "`conf/local` was recorded with another STEELCAP_KEY"
    assert stale(project) == {"first": [reason]}


def test_a_node_that_saves_a_new_image_is_fresh_at_once(built):
    body = "from PIL import Image\nImage.new('L', (1, 1)).save('in/a.png')\nreturn ''"
    assert stale(built(body)) == {}


def test_what_nodes_save_in_a_named_folder_does_not_count(built):
    project = built("'in'", entries={"out": text("in/out.txt")})
    assert stale(project) == {}
    project.write("in/a.txt", "2")
    assert stale(project) == {"first": ["`in/a.txt` changed"]}


@pytest.mark.parametrize(
    "opener", ["open('in/a.txt', 'wb')", "io.FileIO('in/a.txt', 'w')"]
)
def test_a_node_that_writes_a_named_path_goes_idle(built, opener):
    project = built(
        f"import io\nwith {opener} as f: f.write(os.urandom(9))\nreturn 'in'"
    )
    # Until it happens twice, an unseen write might be someone's edit.
    assert bool(stale(project)) == ("FileIO" in opener)
    project.cli("build")
    assert stale(project) == {}
    project.write("in/a.txt", "2")
    assert list(stale(project)) == ["first"]
