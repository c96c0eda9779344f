from typing import Any

from duckdb import DuckDBPyRelation as Relation
from fracta_strategies import Strategy, StrategyContext, step


class AuditReview(Strategy):
    @step("Find repeated refusals and failures")
    def troubles(self, ctx: StrategyContext) -> Relation:
        return ctx.duckdb.sql(
            """
            -- A failed login has no caller, and goes by its address.
            SELECT 'refusals' AS finding, coalesce(nullif(caller, ''), source_ip) AS caller,
                list_sort(list_distinct(list(tool))) AS about, sum(calls) AS calls, min(first_seen) AS first_seen
            FROM usage WHERE recent AND outcome = 'denied'
            GROUP BY 2 HAVING sum(calls) >= $refusals
            UNION ALL
            SELECT 'failures', caller, [tool], sum(calls) FILTER (failed) AS failures, min(first_seen) FILTER (failed)
            FROM (SELECT *, outcome IN ('error', 'timeout') AS failed FROM usage WHERE recent AND outcome <> 'denied')
            GROUP BY caller, tool HAVING failures >= $failures AND failures * 2 > sum(calls)
            """,
            params={name: ctx.params[name] for name in ("refusals", "failures")},
        )

    @step("Find what known callers do for the first time")
    def novelties(self, ctx: StrategyContext) -> Relation:
        # Everything about a new caller is new, so only those with a baseline are compared with it.
        return ctx.duckdb.sql(
            """
            WITH admitted AS (FROM usage WHERE outcome <> 'denied'), habits AS (
                SELECT 'new_write' AS finding, tool AS habit, * FROM admitted WHERE writes
                UNION ALL
                SELECT 'new_address', source_ip, * FROM admitted WHERE source_ip <> ''
            )
            SELECT finding, caller, [habit] AS about, sum(calls) AS calls, min(first_seen) AS first_seen
            FROM habits WHERE caller IN (SELECT caller FROM admitted WHERE NOT recent)
            GROUP BY finding, caller, habit HAVING bool_and(recent)
            """
        )

    @step("Put them in time order")
    def review(self, ctx: StrategyContext, troubles: Relation, novelties: Relation) -> dict[str, Any]:
        newcomers = ctx.duckdb.sql(
            "SELECT caller FROM usage WHERE caller <> '' GROUP BY caller HAVING bool_and(recent) ORDER BY caller"
        )
        return {
            "rows": troubles.union(novelties).order("first_seen, finding, caller, about"),
            "new_callers": [caller for (caller,) in newcomers.fetchall()],
            "examined": ctx.duckdb.sql("SELECT coalesce(sum(calls), 0) FROM usage WHERE recent").fetchall()[
                0
            ][0],
        }
