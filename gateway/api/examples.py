"""Bodies that the OpenAPI document shows. The tests send each to a real gateway."""

from gateway.toolkit.feature import Json

_CONTRACT = """\
name: greeting
version: 1.0.0
description: Greets someone by name.
tags: [example]
params:
  who: {type: str, required: true, description: Whom to greet.}
"""
_CODE = """\
from fracta_strategies import Strategy, step


class Greeting(Strategy):
    @step("Greet")
    def greet(self, ctx):
        return {"text": f"Hello, {ctx.params['who']}"}
"""

EXAMPLES: dict[str, Json] = {
    "audit_query": {
        "sql": "SELECT tool, count(*) AS calls FROM audit WHERE caller = $who GROUP BY tool ORDER BY tool",
        "params": {"who": "operator"},
    },
    "graph_search": {"query": "Which hosts did the contractor's account reach?", "limit": 5},
    "strategy_create": {
        "name": "greeting",
        "contract": _CONTRACT,
        "code": _CODE,
        "tests": [{"params": {"who": "Ada"}, "expect": {"text": "Hello, Ada"}}],
    },
}
