"""Rows with no key: two multisets, of which equal rows cancel out."""

from __future__ import annotations

from collections.abc import Sequence

from kedro_steelcap.diff.report import RowDiff, Sample
from kedro_steelcap.diff.tables.equality import Shared
from kedro_steelcap.diff.tables.samples import first_rows
from kedro_steelcap.diff.tables.workspace import Workspace

_BOTH_SIDES = "min(surplus) < 0 AND max(surplus) > 0"


def compare_whole_rows(
    space: Workspace, old: str, new: str, columns: Sequence[Shared]
) -> RowDiff:
    space.progress.step = "matching rows"
    values = [column.value for column in columns]
    listed = ", ".join(values)
    # A row's surplus is how many more of it the new side has.
    rest = space.keep(
        f"""SELECT {listed}, sum(side)::BIGINT AS surplus FROM (
            SELECT *, -1 AS side FROM {old} UNION ALL SELECT *, 1 FROM {new}
        ) GROUP BY {listed} HAVING surplus <> 0"""
    )
    added, removed = space.one(
        "SELECT coalesce(sum(greatest(surplus, 0)), 0), "
        f"coalesce(sum(greatest(-surplus, 0)), 0) FROM {rest}"
    )
    close = 0
    if added and removed and any(column.is_loose for column in columns):
        space.progress.step = "matching floats within the tolerance"
        pairs = _close_pairs(space, rest, columns)
        [close] = space.one(f"SELECT coalesce(sum(times), 0) FROM {pairs}")
        rest = _without(rest, pairs, listed)
    found = RowDiff(added - close, removed - close, within_tolerance=close)
    names = [column.name for column in columns]
    if found.removed:
        rows = first_rows(space, values, f"{rest} WHERE surplus < 0")
        found.samples.append(Sample("removed", names, rows))
    if found.added:
        rows = first_rows(space, values, f"{rest} WHERE surplus > 0")
        found.samples.append(Sample("added", names, rows))
    return found


def _close_pairs(space: Workspace, rest: str, columns: Sequence[Shared]) -> str:
    """Groups only propose pairs. Each is then checked, value by value."""
    exact = ", ".join(column.exact_part for column in columns)
    rows = f"(SELECT *, rowid AS id, hash({exact}) AS grp FROM {rest})"
    crowded = space.keep(
        f"SELECT grp FROM {rows} GROUP BY grp HAVING count(*) > 2 AND {_BOTH_SIDES}"
    )
    lone = f"(FROM {rows} ANTI JOIN {crowded} USING (grp))"
    pairs = space.keep(_checked(lone, "grp", columns))
    if space.count(crowded):
        many = f"(FROM {rows} SEMI JOIN {crowded} USING (grp))"
        ranked = _ranked(space, many, [c for c in columns if c.is_loose])
        space.all(f"INSERT INTO {pairs} {_checked(ranked, 'grp, place', columns)}")
    return pairs


def _checked(rows: str, on: str, columns: Sequence[Shared]) -> str:
    # In a CASE, or DuckDB would join on each exact column as well.
    equal = " AND ".join(column.equal() for column in columns)
    return f"""SELECT o.id AS old_id, n.id AS new_id,
            least(-o.surplus, n.surplus) AS times
        FROM (FROM {rows} WHERE surplus < 0) o
        JOIN (FROM {rows} WHERE surplus > 0) n USING ({on})
        WHERE CASE WHEN {equal} THEN true ELSE false END"""


def _ranked(space: Workspace, rows: str, loose: Sequence[Shared]) -> str:
    """Splits groups at each gap between floats, then numbers each side's rows.

    Rounding would part two close values that lie on either side of a step.
    """
    for column in loose:
        order = f"OVER (ORDER BY grp, {column.value}, id ROWS UNBOUNDED PRECEDING)"
        follows = f"grp = last_grp AND {column.equal_values('last', column.value)}"
        split = space.keep(
            f"""SELECT * EXCLUDE (last, last_grp) REPLACE (
                (sum(CASE WHEN {follows} THEN 0 ELSE 1 END) {order})::BIGINT AS grp
            ) FROM (
                SELECT *, lag({column.value}) {order} AS last,
                    lag(grp) {order} AS last_grp FROM {rows}
            )"""
        )
        mixed = f"SELECT grp FROM {split} GROUP BY grp HAVING {_BOTH_SIDES}"
        rows = f"(FROM {split} WHERE grp IN ({mixed}))"
    values = ", ".join(column.value for column in loose)
    return space.keep(
        f"""SELECT * REPLACE (sign(surplus)::BIGINT AS surplus),
            row_number() OVER (PARTITION BY grp, surplus > 0 ORDER BY {values}) AS place
        FROM (SELECT *, unnest(range(abs(surplus))) FROM {rows})"""
    )


def _without(rest: str, pairs: str, listed: str) -> str:
    return f"""(
        SELECT {listed}, surplus + coalesce(settled, 0) AS surplus
        FROM {rest} LEFT JOIN (
            SELECT old_id AS id, sum(times) AS settled FROM {pairs} GROUP BY id
            UNION ALL SELECT new_id, -sum(times) FROM {pairs} GROUP BY new_id
        ) ON id = {rest}.rowid
    )"""
