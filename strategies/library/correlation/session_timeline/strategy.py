from typing import Any

from duckdb import DuckDBPyRelation as Relation
from fracta_strategies import Strategy, StrategyContext, step


class SessionTimeline(Strategy):
    @step("Give each event its session")
    def placed(self, ctx: StrategyContext) -> Relation:
        return ctx.duckdb.sql(
            """
            WITH paused AS (
                SELECT *, epoch(time - lag(time) OVER (PARTITION BY principal ORDER BY time)) > $idle AS after_pause
                FROM events
                WHERE time >= $start::TIMESTAMP AND time < $end::TIMESTAMP
                    AND principal <> '' AND contains(lower(principal), lower($principal))
            )
            SELECT time, principal, source_ip, error, nullif(concat_ws(':', service, action), '') AS action,
                1 + count(*) FILTER (after_pause) OVER (PARTITION BY principal ORDER BY time) AS session
            FROM paused
            """,
            params={name: ctx.params.get(name, "") for name in ("idle", "start", "end", "principal")},
        )

    @step("Summarize the sessions")
    def sessions(self, ctx: StrategyContext, placed: Relation) -> dict[str, Any]:
        rows = ctx.duckdb.sql(
            """
            WITH marked AS (
                SELECT *, session > 1 AND session = min(session) OVER (PARTITION BY principal, source_ip) AS is_new,
                    row_number() OVER (PARTITION BY principal, session, action ORDER BY time) = 1 AS is_first_use
                FROM placed
            )
            SELECT principal, session, min(time) AS started, max(time) AS ended,
                epoch(max(time) - min(time)) AS seconds, count(*) AS events, count(nullif(error, '')) AS errors,
                list_sort(list_distinct(list(source_ip))) AS source_ips,
                coalesce(list_sort(list_distinct(list(source_ip) FILTER (is_new))), []) AS new_source_ips,
                coalesce(list(action ORDER BY time, action) FILTER (is_first_use AND action IS NOT NULL), []) AS actions
            FROM marked
            GROUP BY principal, session
            ORDER BY started, principal
            """
        )
        return {"rows": rows, "examined": len(placed)}
