from typing import Any

from duckdb import DuckDBPyRelation as Relation
from fracta_strategies import Strategy, StrategyContext, step

ENTITY_COLUMNS = 'source_ip, "user", principal, service, resource'


class EventCorrelation(Strategy):
    @step("Select the entity's events in the window")
    def matches(self, ctx: StrategyContext) -> Relation:
        return ctx.duckdb.sql(
            f"""
            FROM events
            WHERE $entity IN ({ENTITY_COLUMNS}) AND time BETWEEN $start::TIMESTAMP AND $at::TIMESTAMP
            """,
            params={name: ctx.params[name] for name in ("entity", "start", "at")},
        )

    @step("Put them in time order")
    def timeline(self, ctx: StrategyContext, matches: Relation) -> list[dict[str, Any]]:
        # Ties go by every other column, so that the order in which a backend sends rows does not matter.
        events = ctx.duckdb.sql("FROM matches ORDER BY ALL").to_dicts()
        return [event | {"time": f"{event['time'].isoformat()}Z"} for event in events]

    @step("Count the entities that appear with it")
    def related(self, ctx: StrategyContext, matches: Relation) -> Relation:
        return ctx.duckdb.sql(
            f"""
            SELECT entity, type, count(*) AS count
            FROM matches UNPIVOT (entity FOR type IN ({ENTITY_COLUMNS}))
            WHERE entity NOT IN ($entity, '')
            GROUP BY ALL
            ORDER BY count DESC, type, entity
            """,
            params={"entity": ctx.params["entity"]},
        )

    @step("Summarize")
    def summary(
        self, ctx: StrategyContext, timeline: list[dict[str, Any]], related: Relation
    ) -> dict[str, Any]:
        return {
            "entity": ctx.params["entity"],
            "count": len(timeline),
            "events": timeline,
            "related": related,
        }
