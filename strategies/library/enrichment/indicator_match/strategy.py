from typing import Any

from duckdb import DuckDBPyRelation as Relation
from fracta_strategies import Strategy, StrategyContext, step

from .watchlist import Watchlist, refanged

type Contexts = dict[str, set[str]]


class IndicatorMatch(Strategy):
    @step("Gather the indicators")
    def contexts(self, ctx: StrategyContext) -> Contexts:
        given = [(str(indicator), None) for indicator in ctx.params["indicators"]]
        contexts: Contexts = {}
        for indicator, context in given + ctx.duckdb.sql("SELECT indicator, context FROM feed").fetchall():
            if plain := refanged(indicator or ""):
                contexts.setdefault(plain, set()).update([context] if context else [])
        if not contexts:
            raise ValueError("There are no indicators. Give `indicators`, or bind the table `feed`.")
        return contexts

    @step("Flatten the events in the window")
    def leaves(self, ctx: StrategyContext) -> Relation:
        return ctx.duckdb.sql(
            r"""
            SELECT number, time, regexp_replace(fullkey, '^\$\.?|\[\d+\]|"', '', 'g') AS field, atom ->> '$' AS text
            FROM (
                SELECT row_number() OVER () AS number, * FROM events
                WHERE time IS NULL OR time >= $start::TIMESTAMP AND time < $end::TIMESTAMP
            ), json_tree(event)
            """,
            params={name: ctx.params[name] for name in ("start", "end")},
        )

    @step("Look in each distinct value")
    def hits(self, ctx: StrategyContext, contexts: Contexts, leaves: Relation) -> Relation:
        watchlist = Watchlist(contexts)
        texts = ctx.duckdb.execute("SELECT DISTINCT text FROM leaves WHERE text <> ''")
        pairs = [
            (text, found) for (text,) in iter(texts.fetchone, None) for found in watchlist.found_in(text)
        ]
        return ctx.duckdb.sql(
            "SELECT unnest($texts::VARCHAR[]) AS text, unnest($found::VARCHAR[]) AS indicator",
            params={"texts": [text for text, _ in pairs], "found": [found for _, found in pairs]},
        )

    @step("Summarize by indicator")
    def sightings(self, ctx: StrategyContext, contexts: Contexts, hits: Relation) -> dict[str, Any]:
        rows = ctx.duckdb.sql(
            """
            SELECT indicator, count(DISTINCT number) AS events, min(time) AS first_seen, max(time) AS last_seen,
                list_sort(list_distinct(list(field))) AS fields, count(DISTINCT text) AS distinct_values,
                list_sort(list_distinct(list(text)))[:5] AS examples
            FROM hits JOIN leaves USING (text)
            GROUP BY indicator ORDER BY events DESC, indicator
            """
        ).to_dicts()
        return {
            "rows": [row | {"context": contexts[row["indicator"]]} for row in rows],
            "indicators": len(contexts),
            "examined": ctx.duckdb.sql("SELECT count(DISTINCT number) FROM leaves").fetchall()[0][0],
        }
