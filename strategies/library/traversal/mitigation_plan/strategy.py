from collections import defaultdict
from typing import Any

from fracta_strategies import Strategy, StrategyContext, step

type Node = dict[str, Any]


class MitigationPlan(Strategy):
    @step("Find the groups' techniques")
    def techniques(self, ctx: StrategyContext) -> dict[str, str]:
        """Each one's catalogue id, by its STIX id."""
        if not ctx.params["groups"]:
            raise ValueError("`groups` is empty. Name at least one, such as APT29.")
        groups = _chosen(_catalogue(ctx, "Group"), ctx.params["groups"], "group")
        routes = ["-[:USES]->"] + ["-[:USES]->(:Software)-[:USES]->"] * ctx.params["through_software"]
        return {
            row["id"]: row["code"]
            for route in routes
            for row in ctx.graph.query(
                f"""
                MATCH (g:Group){route}(n:Technique) WHERE g.id IN $groups AND {_current("n")}
                RETURN DISTINCT n.id AS id, coalesce(n.external_id, n.name) AS code
                """,
                {"groups": sorted(groups)},
            ).rows
        }

    @step("Find what mitigates them")
    def coverage(self, ctx: StrategyContext, techniques: dict[str, str]) -> dict[str, set[str]]:
        pairs = ctx.graph.query(
            f"""
            MATCH (m:Mitigation)-[:MITIGATES]->(t:Technique) WHERE t.id IN $techniques AND {_current("m")}
            RETURN m.id AS mitigation, t.id AS technique
            """,
            {"techniques": sorted(techniques)},
        ).rows
        covered = defaultdict(set)
        for pair in pairs:
            covered[pair["mitigation"]].add(techniques[pair["technique"]])
        return covered

    @step("Order the mitigations by what each adds")
    def plan(
        self, ctx: StrategyContext, techniques: dict[str, str], coverage: dict[str, set[str]]
    ) -> dict[str, Any]:
        mitigations = _catalogue(ctx, "Mitigation")
        used = set(techniques.values())
        had = _chosen(mitigations, ctx.params["in_place"], "mitigation")
        remaining = used.difference(*(coverage.get(each, ()) for each in had))
        addressed, rows = len(used) - len(remaining), []
        candidates = sorted(
            (each for each in mitigations if each["id"] in coverage), key=lambda each: each["name"]
        )
        while candidates:
            best = max(candidates, key=lambda each: len(coverage[each["id"]] & remaining))
            if not (gained := coverage[best["id"]] & remaining):
                break
            remaining -= gained
            share = round(1 - len(remaining) / len(used), 3)
            rows.append(
                {
                    "mitigation": best["name"],
                    "id": best["code"],
                    "adds": len(gained),
                    "coverage": share,
                    "techniques": gained,
                }
            )
        return {
            "rows": rows,
            "techniques": len(used),
            "already_addressed": addressed,
            "no_mitigation": remaining,
        }


def _current(node: str) -> str:
    return f"NOT coalesce({node}.revoked, false) AND NOT coalesce({node}.deprecated, false)"


def _catalogue(ctx: StrategyContext, label: str) -> list[Node]:
    return ctx.graph.query(
        f"""
        MATCH (n:{label}) WHERE {_current("n")}
        RETURN n.id AS id, n.name AS name, n.external_id AS code, n.aliases AS aliases ORDER BY id
        """
    ).rows


def _chosen(nodes: list[Node], names: list[str], kind: str) -> set[str]:
    """An alias may be several groups', and counts only where no node has that name or id."""
    chosen = set()
    for name in names:
        wanted = str(name).lower()
        named = {
            node["id"] for node in nodes if wanted in (node["name"].lower(), (node["code"] or "").lower())
        }
        found = named or {node["id"] for node in nodes if wanted in map(str.lower, node["aliases"] or [])}
        if not found:
            raise ValueError(
                f"None of the graph's {len(nodes)} {kind}s is called {name!r}. "
                "Check the name, or load ATT&CK: fracta graph import enterprise-attack.json"
            )
        chosen |= found
    return chosen
