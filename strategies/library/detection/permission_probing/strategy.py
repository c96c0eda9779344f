from typing import Any

from duckdb import DuckDBPyRelation as Relation
from fracta_strategies import Strategy, StrategyContext, step


class PermissionProbing(Strategy):
    @step("Tell refusals from other outcomes")
    def calls(self, ctx: StrategyContext) -> Relation:
        return ctx.duckdb.sql(
            """
            SELECT time, principal, source_ip, concat_ws(':', service, action) AS action,
                coalesce(error, '') = '' AS allowed, regexp_matches(error, $denials, 'i') AS refused
            FROM events
            WHERE time >= $history_start::TIMESTAMP AND time < $end::TIMESTAMP AND principal <> ''
            """,
            params={name: ctx.params[name] for name in ("denials", "history_start", "end")},
        )

    @step("Find the spans past the threshold, and merge those that overlap")
    def bursts(self, ctx: StrategyContext, calls: Relation) -> Relation:
        return ctx.duckdb.sql(
            """
            WITH spans AS (
                SELECT DISTINCT principal, min(time) OVER recent AS opened, time AS closed
                FROM calls WHERE refused
                WINDOW recent AS (
                    PARTITION BY principal ORDER BY epoch_us(time) RANGE ($within * 1e6)::BIGINT PRECEDING
                )
                QUALIFY count(DISTINCT action) OVER recent >= $actions AND time >= $start::TIMESTAMP
            ), marked AS (
                SELECT *, opened > lag(closed) OVER (PARTITION BY principal ORDER BY closed) AS is_new FROM spans
            ), numbered AS (
                SELECT *, count(*) FILTER (is_new) OVER (PARTITION BY principal ORDER BY closed) AS burst FROM marked
            )
            SELECT principal, min(opened) AS first_seen, max(closed) AS last_seen
            FROM numbered GROUP BY principal, burst
            """,
            params={name: ctx.params[name] for name in ("within", "actions", "start")},
        )

    @step("Describe each burst")
    def findings(self, ctx: StrategyContext, calls: Relation, bursts: Relation) -> dict[str, Any]:
        rows = ctx.duckdb.sql(
            """
            SELECT principal, first_seen, last_seen, count(*) FILTER (refused) AS refusals,
                list_sort(list_distinct(list(action) FILTER (refused))) AS refused_actions,
                coalesce(list_sort(list_distinct(list(action) FILTER (allowed))), []) AS allowed_actions,
                list_sort(list_distinct(list(source_ip))) AS source_ips
            FROM bursts JOIN calls USING (principal)
            WHERE time BETWEEN first_seen AND last_seen
            GROUP BY principal, first_seen, last_seen
            ORDER BY first_seen, principal
            """
        )
        return {"rows": rows, "examined": len(calls)}
