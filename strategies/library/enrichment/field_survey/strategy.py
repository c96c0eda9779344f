from typing import Any

from duckdb import DuckDBPyRelation as Relation
from fracta_strategies import Strategy, StrategyContext, step


class FieldSurvey(Strategy):
    @step("Number the events in the window")
    def numbered(self, ctx: StrategyContext) -> Relation:
        return ctx.duckdb.sql(
            """
            SELECT row_number() OVER () AS number, event FROM events
            WHERE time IS NULL OR time >= $start::TIMESTAMP AND time < $end::TIMESTAMP
            """,
            params={name: ctx.params[name] for name in ("start", "end")},
        )

    @step("Flatten them")
    def leaves(self, ctx: StrategyContext, numbered: Relation) -> Relation:
        return ctx.duckdb.sql(
            r"""
            SELECT number, regexp_replace(fullkey, '^\$\.?|\[\d+\]|"', '', 'g') AS field, atom ->> '$' AS text,
                CASE type WHEN 'VARCHAR' THEN 'string' WHEN 'BOOLEAN' THEN 'boolean' WHEN 'NULL' THEN 'null'
                    ELSE 'number' END AS kind
            FROM numbered, json_tree(event)
            WHERE type NOT IN ('OBJECT', 'ARRAY') AND starts_with(field, $prefix)
            """,
            params={"prefix": ctx.params["prefix"]},
        )

    @step("Profile each field")
    def survey(self, ctx: StrategyContext, numbered: Relation, leaves: Relation) -> dict[str, Any]:
        examined = len(numbered)
        rows = ctx.duckdb.sql(
            """
            WITH counts AS (
                SELECT field, text, count(DISTINCT number) AS events FROM leaves
                WHERE text <> '' GROUP BY field, text
                QUALIFY row_number() OVER (PARTITION BY field ORDER BY events DESC, text) <= $top
            ), commonest AS (
                SELECT field, list({'value': text, 'events': events} ORDER BY events DESC, text) AS top
                FROM counts GROUP BY field
            ), profiles AS (
                SELECT field, list_sort(list_distinct(list(kind))) AS types,
                    count(DISTINCT number) FILTER (text <> '') AS filled,
                    count(DISTINCT nullif(text, '')) AS distinct_values
                FROM leaves GROUP BY field
            )
            SELECT field, types, filled, round(filled / $examined, 4) AS coverage, distinct_values,
                coalesce(top, []) AS top
            FROM profiles LEFT JOIN commonest USING (field)
            ORDER BY filled DESC, field
            """,
            params={"top": ctx.params["top"], "examined": examined},
        )
        return {"rows": rows, "examined": examined}
