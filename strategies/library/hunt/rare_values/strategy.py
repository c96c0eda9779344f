from typing import Any

from duckdb import DuckDBPyRelation as Relation
from fracta_strategies import Strategy, StrategyContext, step


class RareValues(Strategy):
    @step("Number the events in the window")
    def numbered(self, ctx: StrategyContext) -> Relation:
        return ctx.duckdb.sql(
            """
            SELECT row_number() OVER () AS number, * FROM events
            WHERE time IS NULL OR time >= $start::TIMESTAMP AND time < $end::TIMESTAMP
            """,
            params={name: ctx.params[name] for name in ("start", "end")},
        )

    @step("Pick the two fields out of each")
    def picked(self, ctx: StrategyContext, numbered: Relation) -> Relation:
        return ctx.duckdb.sql(
            r"""
            SELECT number, time, regexp_replace(fullkey, '^\$\.?|\[\d+\]|"', '', 'g') AS field,
                CASE WHEN $fold THEN lower(atom ->> '$') ELSE atom ->> '$' END AS text
            FROM numbered, json_tree(event)
            WHERE field IN ($field, $by) AND text IS NOT NULL
            """,
            params={
                "field": ctx.params["field"],
                "by": ctx.params.get("by"),
                "fold": ctx.params["ignore_case"],
            },
        )

    @step("Count each value")
    def stack(self, ctx: StrategyContext, numbered: Relation, picked: Relation) -> Relation:
        # A misspelt field would otherwise read as "nothing is rare".
        found = {field for (field,) in picked.select("field").distinct().fetchall()}
        for name in ("field", "by"):
            if name in ctx.params and ctx.params[name] not in found and len(numbered):
                raise ValueError(
                    f"No event has a value at {ctx.params[name]!r}. field_survey lists the fields."
                )
        return ctx.duckdb.sql(
            """
            SELECT own.text AS value, count(DISTINCT own.number) AS events, count(DISTINCT who.text) AS entities,
                min(own.time) AS first_seen, max(own.time) AS last_seen,
                list_sort(list_distinct(list(who.text))) AS seen_by
            FROM picked own LEFT JOIN (FROM picked WHERE field = $by) who USING (number)
            WHERE own.field = $field
            GROUP BY own.text
            """,
            params={"field": ctx.params["field"], "by": ctx.params.get("by")},
        )

    @step("Keep the rare ones")
    def rare(self, ctx: StrategyContext, numbered: Relation, stack: Relation) -> dict[str, Any]:
        measure, columns = (
            ("entities", "*") if "by" in ctx.params else ("events", "* EXCLUDE (entities, seen_by)")
        )
        rows = ctx.duckdb.sql(
            f"SELECT {columns} FROM stack WHERE {measure} <= $at_most ORDER BY {measure}, events, value",
            params={"at_most": ctx.params["at_most"]},
        )
        return {"rows": rows, "distinct_values": len(stack), "examined": len(numbered)}
