# The questions, for both engines. `kedro new` reads this file through
# hooks/copier_template.py, which knows only the settings and filters used here.
# An entry with `when: false` is never asked: it is a value for the templates.

# An older Copier renders the old template without the new exclusions, and so would
# delete the samples that an update leaves out.
_min_copier_version: "9.10.3"
_subdirectory: template
_envops:
  keep_trailing_newline: true
  lstrip_blocks: true
  trim_blocks: true

# A pattern is a name at any depth or, with a leading slash, a path in the project.
_exclude:
  - __pycache__
  - "*.py[co]"
  - "*.egg-info"
  - ".*_cache"
  - "*~"
  - "*.swp"
  - .DS_Store
  - .env
  - .ipynb_checkpoints
  - .steelcap
  - .venv
  - Thumbs.db
  - /conf/local/*.yml
  # An update overwrites or deletes each file that it renders and git does not have, and
  # a template cannot ask git. So it renders only the tooling and what follows an answer,
  # and never data or a notebook.
  - |
    {% if _copier_operation == 'update' %}
    /.dockerignore
    /.pre-commit-config.yaml
    /.telemetry
    /Dockerfile
    /conf/local
    /conf/logging.yml
    /conf/test
    /data
    /notebooks
    /src/*/pipelines/analysis
    /tests/conftest.py
    /tests/test_project.py
    {% endif %}
  - "{% if requirement %}/vendor{% endif %}"
  - "{% if ci != 'github' %}/.github{% endif %}"
  - "{% if ci != 'gitlab' %}/.gitlab-ci.yml{% endif %}"
  - "{% if not is_shared %}/.github/workflows/clean.yml{% endif %}"
  - "{% if not is_shared %}/scripts/build_data.py{% endif %}"
  - "{% if not is_shared %}/scripts/clean_branches.py{% endif %}"
  - "{% if not fsspec_driver or ci == 'none' %}/scripts/sign_in.py{% endif %}"
  - "{% if not needs_seeding %}/scripts/seed_data.py{% endif %}"
  - "{% if not notebooks or example == 'none' %}/src/{{ python_package }}/pipelines/analysis{% endif %}"
  - |
    {% if example != 'spaceflights' %}
    /data/01_raw/*.csv
    /data/01_raw/*.xlsx
    /notebooks
    /src/{{ python_package }}/pipelines/data_processing
    /src/{{ python_package }}/pipelines/data_science
    /src/{{ python_package }}/pipelines/reporting
    /tests/pipelines
    {% endif %}

_skip_if_exists:
  # Nor does a copy into a folder that has data, or `copier recopy`, replace any.
  - /data
  # An update adds the scripts that a workflow needs. It replaces only those of 0.2.0,
  # whose tooling lay in src, as none has changed since.
  - >-
    {{ '' if (_copier_conf.dst_path ~ '/src/kedro_steelcap/__init__.py') | fileglob
    else '/scripts' }}

_message_before_update: |
  Copier cannot keep a file that it updates and git ignores. If git ignores vendor/, a
  workflow, or a generated file in src/, tests/pipelines/ or conf/base/, commit it first,
  or leave it out with --exclude=/PATH. So too README.md and pyproject.toml.

_message_after_copy: |
  Next steps, in the folder {{ _copier_conf.dst_path }}:

    git init -b {{ trunk_branch }}
    python -m venv .venv
    source .venv/bin/activate       (Windows: .venv\Scripts\activate)
    pip install -e ".[dev]"         (or: uv sync --extra dev)
    git add -A
    git commit -m "Start the project"
  {% if needs_seeding %}
    python scripts/seed_data.py     (copies the sample data to {{ data_location }}; overwrites nothing)
  {% endif %}
  {% if example == 'spaceflights' %}
    kedro run
  {% else %}
    kedro pipeline create my_pipeline
  {% endif %}

  Then `git switch -c my-idea`, and runs write only that branch's data. README.md has more.

# A package of one of these names would hide Python's own, or one that the project needs.
reserved_names:
  type: str
  when: false
  default: >-
    abc aifc and annotationlib antigravity argparse array as assert ast async asynchat
    asyncio asyncore atexit audioop await base64 bdb binascii binhex bisect break
    builtins bz2 calendar cgi cgitb chunk class cmath cmd code codecs codeop
    collections colorsys compileall compression concurrent configparser contextlib
    contextvars continue copy copyreg crypt csv ctypes curses dataclasses datetime dbm
    decimal def del difflib dis distutils doctest elif else email encodings ensurepip
    enum errno except faulthandler fcntl filecmp fileinput finally fnmatch for
    fractions from ftplib functools gc genericpath getopt getpass gettext glob global
    graphlib grp gzip hashlib heapq hmac html http idlelib if imaplib imghdr imp import
    importlib in inspect io ipaddress is itertools json keyword lambda lib2to3
    linecache locale logging lzma mailbox mailcap marshal math mimetypes mmap
    modulefinder msilib msvcrt multiprocessing netrc nis nntplib nonlocal not nt ntpath
    nturl2path numbers opcode operator optparse or os ossaudiodev pass pathlib pdb
    pickle pickletools pipes pkgutil platform plistlib poplib posix posixpath pprint
    profile pstats pty pwd py_compile pyclbr pydoc pydoc_data pyexpat queue quopri
    raise random re readline reprlib resource return rlcompleter runpy sched secrets
    select selectors shelve shlex shutil signal site smtpd smtplib sndhdr socket
    socketserver spwd sqlite3 sre_compile sre_constants sre_parse ssl stat statistics
    string stringprep struct subprocess sunau symtable sys sysconfig syslog tabnanny
    tarfile telnetlib tempfile termios textwrap this threading time timeit tkinter
    token tokenize tomllib trace traceback tracemalloc try tty turtle turtledemo types
    typing unicodedata unittest urllib uu uuid venv warnings wave weakref webbrowser
    while winreg winsound with wsgiref xdrlib xml xmlrpc yield zipapp zipfile zipimport
    zlib zoneinfo

    adlfs attr attrs build build_data clean_branches click cloudpickle conf cookiecutter
    copier data duckdb dynaconf fsspec gcsfs git hatchling install ipykernel ipython
    jinja2 joblib jupyterlab kedro kedro_datasets kedro_steelcap kedro_telemetry
    kedro_viz lint matplotlib mypy nbclient nbformat notebook numpy omegaconf openpyxl
    packaging pandas parse pip pluggy pre_commit promote_data pyarrow pytest pyyaml
    requests review_data rich ruff s3fs sandbox scikit_learn scipy scripts seed_data
    setuptools sign_in sklearn smoke test tests yaml

project_name:
  type: str
  help: The project's name, as people write it
  default: New Kedro Project
  validator: >-
    {% if not project_name.isprintable() or not project_name | regex_search('[^\\W_]') %}
    The project's name must be one line with a letter or a digit in it.
    {% endif %}

python_package:
  type: str
  help: The name of its Python package
  default: |-
    {% set slug = namespace(text=project_name | lower) %}
    {% for plain, accented in {
      'a': 'àáâãäåāăą', 'ae': 'æ', 'c': 'çćč', 'd': 'ďđð', 'e': 'èéêëēėęě', 'g': 'ğ',
      'i': 'ìíîïīı', 'l': 'łľ', 'n': 'ñńň', 'o': 'òóôõöøōő', 'oe': 'œ', 'r': 'ř',
      's': 'śşšș', 'ss': 'ß', 't': 'ţťț', 'u': 'ùúûüūůű', 'y': 'ýÿ', 'z': 'źżž',
      '': '\u0300-\u036f',
    }.items() %}
    {% set slug.text = slug.text | regex_replace('[' ~ accented ~ ']', plain) %}
    {% endfor %}
    {% set name = slug.text | regex_replace('[^a-z0-9]+', '_') | trim('_') %}
    {% set name = name if name[:1].isalpha() else 'project_' ~ name %}
    {% set name = name ~ '_project' if name in reserved_names.split() else name %}
    {{ name[:40] | trim('_') }}
  validator: >-
    {% if not python_package | regex_search('^[a-z]([a-z0-9_]{0,38}[a-z0-9])?\\Z') %}
    A package name is up to 40 lower-case letters, digits and inner underscores, and
    starts with a letter, like sales_forecast.
    {% elif python_package in reserved_names.split() %}
    The name {{ python_package }} is taken by Python or by something that the project
    uses. Try {{ python_package }}_project.
    {% endif %}

description:
  type: str
  help: One line on what it does
  default: A Kedro project whose data branches with its code.
  validator: >-
    {% if not description.isprintable() %}
    The description must be one line of text.
    {% endif %}

trunk_branch:
  type: str
  help: The git branch whose data every other branch starts from
  default: main
  validator: >-
    {% if not trunk_branch | regex_search('^\\w[\\w./-]*\\Z')
      or trunk_branch | regex_search('^HEAD$|[./]$|[.][.]|/[./]|[.]lock(/|$)') %}
    The trunk must be a git branch name made of letters, digits and . _ - /, like main
    or release/1.0.
    {% endif %}

example:
  type: str
  help: An example pipeline to start from
  choices: [spaceflights, none]
  default: spaceflights

notebooks:
  type: bool
  help: Add what it takes to run notebooks as pipeline steps, and one to the example
  default: false

ci:
  type: str
  help: The CI system to write a workflow for
  choices: [github, gitlab, none]
  default: github

data_root:
  type: str
  help: Where the data lives (the project's own data folder, a shared folder, or a URL such as s3://bucket/project)
  default: data
  validator: >-
    {% set root = data_root | trim | replace('\\', '/') %}
    {% if not root.isprintable() or root | regex_search('[][{}*?#%]|^~|(^|/)[$]') %}
    Write the data root out in full, on one line, with no ~, $VARIABLE or any of
    [ ] { } * ? # %, which Kedro does not read as part of a folder's name.
    {% elif root | regex_search('://[^/]*:[^/]*@') %}
    Leave the password out of the data root, which is committed to git. Credentials
    belong in conf/local/credentials.yml.
    {% elif ':' in root
      and not root | regex_search('^([A-Za-z]:/|(s3a?|gc?s|abfss?)://\\w)[^:]*$') %}
    The data root must be a folder, or a bucket's URL that starts with s3://, gs://,
    abfs:// or abfss://. For another store, answer data and edit conf/base/globals.yml.
    {% elif root | regex_search('^abfs://[^/]*@') %}
    Write abfss:// before container@account, as Kedro drops the container after abfs://.
    {% elif not root
      or root | regex_search('^([A-Za-z]:)?[./]*$|^([.]/)*(conf|scripts|src|tests|vendor|[.]git)(/|$)') %}
    The data root must be a folder for data alone, like data or /mnt/team/project.
    {% endif %}

ignore_types:
  type: yaml
  multiline: false
  help: Dataset types that every branch shares, like [pandas.SQLQueryDataset]
  default: []
  validator: >-
    {% set names = ignore_types | to_json | regex_replace('^null$|[][",]', ' ') %}
    {% for name in names.split() if not name | regex_search('^[A-Za-z_]\\w*([.]\\w+)*[.][A-Za-z_]\\w*$|^[A-Z]\\w*Dataset$') %}
    {% if loop.first %}
    List the types as a catalog spells them, like [pandas.SQLQueryDataset, api.APIDataset].
    {% endif %}
    {% endfor %}

# PyPI does not have the package, so anyone could publish one of its name there. Only
# an address, or a version with a local label, which PyPI refuses, cannot lead to that.
tooling:
  type: str
  help: Where Steelcap comes from (bundled in the project, or a pinned requirement such as git+https://host/steelcap.git@COMMIT)
  default: bundled
  validator: >-
    {% set given = tooling | trim %}
    {% set url = given | regex_replace('^kedro[-_]steelcap *@ *', '') %}
    {% if given == 'bundled' %}
    {% elif url | regex_search('://[^/]*:[^/]*@|https?://[^/]*@|[?]') %}
    Leave the user name, password or token out of the URL, which is committed to git.
    Use git+ssh://git@host/..., a git credential helper or a .netrc file.
    {% elif not url | regex_search('^[A-Za-z0-9_.~%+=@:/#-]*\\Z') and '://' in url %}
    Give one URL, with no spaces, quotes, brackets or options.
    {% elif url | regex_search('^git[+](https|ssh|file)://')
      and not url | regex_search('://[^/]*/[^@#]+@([0-9a-f]{40}|v[0-9]+([.][0-9]+){2})\\Z') %}
    Pin the URL, so that everyone installs the same code: end it with @ and a commit's
    full hash, or a release's tag such as v1.2.3.
    {% elif given | regex_search('^kedro[-_]steelcap *([<>=~!][^+]*)?\\Z') %}
    Steelcap is not on PyPI, where a stranger could publish this name and version. Give
    the URL of its wheel on your index, or a version with a label of your own, like
    kedro-steelcap==1.2.3+acme, which PyPI cannot hold.
    {% elif not url | regex_search('^git[+](https|ssh|file)://|^(https|file)://[^#]*/kedro_steelcap-[^/#]+[.]whl(#sha256=[0-9a-f]{64})?\\Z')
      and not given | regex_search('^kedro[-_]steelcap *== *[0-9][a-z0-9.]*[+][a-z0-9]+([.][a-z0-9]+)*\\Z') %}
    Answer bundled, a git URL like git+https://host/steelcap.git@COMMIT, the https URL
    of a wheel, or a version on your own index like kedro-steelcap==1.2.3+acme.
    {% elif python_package == 'steelcap' %}
    The project's command would replace the program steelcap. Choose another package name.
    {% endif %}

# The tooling as a dependency. Empty if it is bundled.
requirement:
  type: str
  when: false
  default: >-
    {{ '' if tooling | trim == 'bundled' else tooling | trim
    | regex_replace('^(kedro[-_]steelcap *@ *)?(?=[a-z+]+://)', 'kedro-steelcap @ ') }}

# ignore_types as a list, whether it was given as one or as names between commas.
shared_types:
  type: yaml
  when: false
  default: >-
    {{ (ignore_types | to_json | regex_replace('^null$|[][",]', ' ')).split() | to_json }}

# data_root with forward slashes, which work on every system, and none at the end.
data_location:
  type: str
  when: false
  default: >-
    {{ data_root | trim | replace('\\', '/') | regex_replace('^([.]/+)+|/+$', '') }}

fsspec_driver:
  type: str
  when: false
  default: >-
    {{ {'s3': 's3fs', 's3a': 's3fs', 'gs': 'gcsfs', 'gcs': 'gcsfs', 'abfs': 'adlfs', 'abfss': 'adlfs'}
    .get(data_location.split('://')[0] if '://' in data_location else '', '') }}

# The environment variables from which that driver takes its credentials.
store_secrets:
  type: yaml
  when: false
  default: >-
    {{ {'s3fs': ['AWS_ACCESS_KEY_ID', 'AWS_SECRET_ACCESS_KEY'],
    'gcsfs': ['GOOGLE_APPLICATION_CREDENTIALS'],
    'adlfs': ['AZURE_STORAGE_CONNECTION_STRING']}.get(fsspec_driver, []) | to_json }}

# Whether the data root lies outside the project, so that it outlives a CI job.
is_shared:
  type: yaml
  when: false
  default: "{{ ':' in data_location or data_location.startswith(('/', '../')) }}"

trust_branches:
  type: bool
  help: >-
    Let the trunk's CI job take merged branches' results, and not build them again?
    Anyone who can push may then plant a pickle that the job promotes and loads
  default: false
  when: "{{ is_shared }}"

needs_seeding:
  type: yaml
  when: false
  default: "{{ example == 'spaceflights' and data_location != 'data' }}"
