from typing import Any

from duckdb import DuckDBPyRelation as Relation
from fracta_strategies import Strategy, StrategyContext, step


class Beaconing(Strategy):
    @step("Select the connections in the window")
    def usable(self, ctx: StrategyContext) -> Relation:
        return ctx.duckdb.sql(
            """
            FROM connections
            WHERE time >= $start::TIMESTAMP AND time < $end::TIMESTAMP AND source <> '' AND destination <> ''
                AND NOT list_contains($ignore::VARCHAR[], destination)
            """,
            params={name: ctx.params[name] for name in ("start", "end", "ignore")},
        )

    @step("Merge bursts, and measure the intervals")
    def contacts(self, ctx: StrategyContext, usable: Relation) -> Relation:
        return ctx.duckdb.sql(
            """
            WITH openings AS (
                FROM usable
                QUALIFY coalesce(epoch(time - lag(time) OVER (
                    PARTITION BY source, destination, port ORDER BY time, bytes
                )) > $burst, true)
            )
            SELECT *, epoch(time - lag(time) OVER (PARTITION BY source, destination, port ORDER BY time)) AS gap
            FROM openings
            """,
            params={"burst": ctx.params["burst"]},
        )

    @step("Keep the steady pairs")
    def beacons(self, ctx: StrategyContext, usable: Relation, contacts: Relation) -> dict[str, Any]:
        if not 0 <= ctx.params["min_regularity"] <= 1 or ctx.params["tolerance"] < 0:
            raise ValueError("`min_regularity` and `tolerance` are shares. Write 70% as 0.7.")
        rows = ctx.duckdb.sql(
            """
            WITH paced AS (
                SELECT *, median(gap) OVER (PARTITION BY source, destination, port) AS period FROM contacts
            ), pairs AS (
                SELECT source, destination, port, count(*) AS contacts, period AS interval_seconds,
                    count_if(abs(gap - period) <= period * $tolerance) / count(gap) AS regularity,
                    round(median(abs(gap - period)) / period, 3) AS jitter, median(bytes) AS median_bytes,
                    min(time) AS first_seen, max(time) AS last_seen
                FROM paced GROUP BY source, destination, port, period
            )
            SELECT * REPLACE (round(regularity, 3) AS regularity)
            FROM pairs JOIN (
                SELECT destination, count(DISTINCT source) AS sources_of_destination FROM usable GROUP BY ALL
            ) USING (destination)
            -- A single interval always equals its own median.
            WHERE contacts >= greatest($min_contacts, 3) AND pairs.regularity >= $min_regularity
            ORDER BY regularity DESC, contacts DESC, source, destination, port
            """,
            params={name: ctx.params[name] for name in ("tolerance", "min_contacts", "min_regularity")},
        )
        return {"rows": rows, "examined": len(usable)}
