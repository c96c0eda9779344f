from gateway.api.audience import readers
from gateway.api.feed import call_feed, feed_call
from gateway.api.routes import ROUTES
from gateway.api.tally import count_call, tally
from gateway.toolkit.feature import Call, Feature, Json, tool


@tool(roles=["auditor", "monitor"], read_only=True)
async def gateway_metrics(call: Call) -> Json:
    """Returns this replica's call counts, latencies and health as Prometheus `text`, as `/metrics` serves it."""
    from gateway.api.metrics import exposition

    return {"text": exposition(call.host)}


feature = Feature(
    tools=[gateway_metrics],
    roles={"monitor": {}},
    services=[call_feed, readers, tally],
    observers=[count_call, feed_call],
    routes=ROUTES,
)
