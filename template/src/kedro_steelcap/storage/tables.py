"""Datasets that are a table, or a query over tables."""

from __future__ import annotations

import abc
import os
from dataclasses import dataclass
from typing import Any

from kedro_steelcap.errors import store_errors
from kedro_steelcap.storage.databases import DIALECTS, Database, Table
from kedro_steelcap.storage.families import Arguments, Effect, Family, Private, Refused
from kedro_steelcap.storage.recipes import Recipe, dig

_ENGINES: dict[tuple[int, str], Any] = {}


class SqlAlchemyDatabase(Database):
    def __init__(self, credentials: Arguments) -> None:
        from sqlalchemy import make_url

        self._credentials = dict(credentials)
        with store_errors("understand", "a database's `con`"):
            url = make_url(credentials["con"])
        self.dialect = url.get_backend_name()
        self.file = None
        if self.dialect in ("sqlite", "duckdb"):
            self.file, self.identity = _file_database(self.dialect, url.database)
        else:
            host = url.host or url.query.get("host", "")
            self.identity = f"{self.dialect}://{host}:{url.port or ''}/{url.database}"

    def _execute(self, statement: str) -> list[Any]:
        with self._engine().begin() as connection:
            plain = connection.execution_options(no_parameters=True)
            result = plain.exec_driver_sql(statement)
            return list(result) if result.returns_rows else []

    def _engine(self) -> Any:
        from sqlalchemy import NullPool, create_engine

        options = dict(self._credentials)
        url = options.pop("con")
        # A forked worker must not use its parent's connections.
        key = (os.getpid(), str(url))
        if key not in _ENGINES:
            pool = {"poolclass": NullPool} if self.file else {"pool_pre_ping": True}
            _ENGINES[key] = create_engine(url, **(options or pool))
        return _ENGINES[key]


class IbisDatabase(Database):
    def __init__(self, arguments: Arguments) -> None:
        given = arguments.get("connection") or {"backend": "duckdb"}
        self._config = config = {**given, **(arguments.get("credentials") or {})}
        self.dialect = {"postgres": "postgresql"}.get(
            config["backend"], config["backend"]
        )
        self.file = None
        name = config.get("database")
        if self.dialect in ("sqlite", "duckdb"):
            self.file, self.identity = _file_database(self.dialect, name)
        else:
            host, port = config.get("host", ""), config.get("port", "")
            self.identity = f"{self.dialect}://{host}:{port}/{name}"

    def _execute(self, statement: str) -> list[Any]:
        # Through the dataset class, which keeps the one connection that DuckDB allows.
        config = {"type": "ibis.TableDataset", "connection": self._config}
        dataset: Any = Recipe.of_config({**config, "table_name": ""}).build()
        backend = dataset.connection
        if self.dialect != "duckdb":
            return list(backend.raw_sql(statement).fetchall())
        with backend.con.cursor() as cursor:
            return list(cursor.execute(statement).fetchall())


def _file_database(dialect: str, name: object) -> tuple[str | None, str]:
    """Its file, if it is one, and its identity, which is empty if it is in memory."""
    text = str(name or ":memory:").partition("?")[0]
    if ":memory:" in text:
        return None, ""
    if text.startswith(("md:", "motherduck:")):
        return None, text
    file = os.path.abspath(text.removeprefix("file:")).replace("\\", "/")
    return file, f"{dialect}:///{file}"


class InDatabase(Family, abc.ABC):
    @abc.abstractmethod
    def database(self, arguments: Arguments) -> Database: ...


class Tables(InDatabase):
    writable: tuple[str, ...]
    """The dialects in which a branch can be given a copy."""

    def settle(self, arguments: Arguments) -> Family:
        if not self.has_arguments(arguments):
            return Refused("it has no `table_name` and connection")
        database = self.database(arguments)
        if not database.identity or dig(arguments, "save_args.temp"):
            return Private()
        return self if database.dialect in DIALECTS else Refused(self.why_not(database))

    def why_not(self, database: Database) -> str:
        known = " and ".join(self.writable)
        return f"its tables are copied in {known}, not in {database.dialect}"

    def has_arguments(self, arguments: Arguments) -> bool:
        return bool(arguments.get("table_name"))

    @abc.abstractmethod
    def namespace(self, arguments: Arguments, side: str) -> tuple[str, ...]:
        """Where "load_args" or "save_args" put the table."""

    @abc.abstractmethod
    def effect(self, arguments: Arguments) -> Effect: ...

    @abc.abstractmethod
    def is_atomic(self, arguments: Arguments, database: Database) -> bool:
        """Whether a save that fails leaves a table that was there as it was."""

    @abc.abstractmethod
    def arguments_at(self, table: Table) -> dict[str, Any]: ...


@dataclass(frozen=True)
class SqlTables(Tables):
    writable = ("sqlite", "postgresql")

    def has_arguments(self, arguments: Arguments) -> bool:
        return super().has_arguments(arguments) and bool(
            dig(arguments, "credentials.con")
        )

    def database(self, arguments: Arguments) -> Database:
        return SqlAlchemyDatabase(arguments["credentials"])

    def namespace(self, arguments: Arguments, side: str) -> tuple[str, ...]:
        schema = dig(arguments, f"{side}.schema")
        return (schema,) if schema else ()

    def effect(self, arguments: Arguments) -> Effect:
        modes = {"append": Effect.APPEND, "delete_rows": Effect.MERGE}
        return modes.get(dig(arguments, "save_args.if_exists"), Effect.REPLACE)

    def is_atomic(self, arguments: Arguments, database: Database) -> bool:
        # SQLite's driver commits a DROP at once.
        replaces = dig(arguments, "save_args.if_exists") == "replace"
        return database.dialect == "postgresql" or not replaces

    def arguments_at(self, table: Table) -> dict[str, Any]:
        if table.database.dialect == "sqlite":
            return {"table_name": table.name}
        schemas = dict.fromkeys(("load_args.schema", "save_args.schema"), table.schema)
        return {"table_name": table.name, **schemas}


@dataclass(frozen=True)
class IbisTables(Tables):
    writable = ("duckdb",)

    def database(self, arguments: Arguments) -> Database:
        return IbisDatabase(arguments)

    def namespace(self, arguments: Arguments, side: str) -> tuple[str, ...]:
        given = arguments.get("database") or dig(arguments, f"{side}.database") or ()
        return tuple(given.split(".") if isinstance(given, str) else given)

    def effect(self, arguments: Arguments) -> Effect:
        modes = {
            "append": Effect.APPEND,
            "upsert": Effect.MERGE,
            "ignore": Effect.MERGE,
        }
        return modes.get(dig(arguments, "save_args.mode"), Effect.REPLACE)

    def is_atomic(self, arguments: Arguments, database: Database) -> bool:
        return True

    def arguments_at(self, table: Table) -> dict[str, Any]:
        # A view would go on following the trunk's tables.
        changes = {"table_name": table.name, "save_args.materialized": "table"}
        is_sqlite = table.database.dialect == "sqlite"
        return changes if is_sqlite else {**changes, "database": table.schema}


@dataclass(frozen=True)
class SqlQueries(InDatabase):
    def settle(self, arguments: Arguments) -> Family:
        return (
            self if dig(arguments, "credentials.con") else UnseenTables("it is a query")
        )

    def database(self, arguments: Arguments) -> Database:
        return SqlAlchemyDatabase(arguments["credentials"])


@dataclass(frozen=True)
class UnseenTables(Refused):
    """It may read tables of which another entry gives a branch a copy."""
