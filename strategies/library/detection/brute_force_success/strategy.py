from typing import Any

from duckdb import DuckDBPyRelation as Relation
from fracta_strategies import Strategy, StrategyContext, step


class BruteForceSuccess(Strategy):
    @step("Select the sign-ins")
    def attempts(self, ctx: StrategyContext) -> Relation:
        return ctx.duckdb.sql(
            """
            SELECT time, lower(nullif("user", '')) AS "user", nullif(source_ip, '') AS source_ip,
                lower(trim(outcome)) = 'success' AS succeeded
            FROM logins
            WHERE lower(trim(outcome)) IN ('success', 'failure')
                AND time >= $history_start::TIMESTAMP AND time < $end::TIMESTAMP
            """,
            params={name: ctx.params[name] for name in ("history_start", "end")},
        )

    @step("Find the failures that lead up to each success")
    def successes(self, ctx: StrategyContext, attempts: Relation) -> Relation:
        # Only a success from the same address resets the count: the owner signing in elsewhere must not.
        return ctx.duckdb.sql(
            """
            SELECT *, time - to_microseconds(($within * 1e6)::BIGINT) AS earliest,
                coalesce(lag(time) OVER (PARTITION BY "user", source_ip ORDER BY time), '-infinity') AS previous
            FROM (SELECT DISTINCT time, "user", source_ip FROM attempts WHERE succeeded AND "user" IS NOT NULL)
            QUALIFY time >= $start::TIMESTAMP
            """,
            params={name: ctx.params[name] for name in ("within", "start")},
        )

    @step("Keep those past a threshold")
    def findings(self, ctx: StrategyContext, attempts: Relation, successes: Relation) -> dict[str, Any]:
        rows = ctx.duckdb.sql(
            """
            WITH failed AS (FROM attempts WHERE NOT succeeded), leads AS (
                SELECT 'guessing' AS pattern, won AS success, failed AS failure
                FROM successes won JOIN failed ON failed."user" = won."user"
                    AND failed.time BETWEEN earliest AND won.time AND failed.time > previous
                UNION ALL
                SELECT 'spraying', won, failed
                FROM successes won JOIN failed ON failed.source_ip = won.source_ip AND failed."user" <> won."user"
                    AND failed.time BETWEEN earliest AND won.time AND failed.time > previous
            )
            SELECT success.time AS time, success."user" AS "user", success.source_ip AS source_ip, pattern,
                count(*) AS failures, count(DISTINCT failure."user") AS accounts, min(failure.time) AS first_failure,
                list_sort(list_distinct(list(failure.source_ip))) AS failed_from
            FROM leads
            GROUP BY 1, 2, 3, 4
            HAVING CASE pattern WHEN 'guessing' THEN failures >= $failures ELSE accounts >= $accounts END
            ORDER BY 1, 2, 3, 4
            """,
            params={name: ctx.params[name] for name in ("failures", "accounts")},
        )
        return {"rows": rows, "examined": len(attempts)}
