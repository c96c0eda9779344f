"""A server on the official SDK, which speaks both eras. Usage: sdk_server.py [PORT [CERT KEY]]

With a port it serves streamable HTTP at /mcp and the deprecated SSE transport at /sse.
"""

import sys

import anyio
import uvicorn
from mcp import types
from mcp.server.mcpserver import Context, MCPServer
from pydantic import BaseModel

server = MCPServer("sdk", instructions="Ask nicely.")
cancelled = []
arrivals = {}


class Name(BaseModel):
    name: str


@server.tool()
async def search(query: str) -> dict[str, str]:
    return {"found": query}


@server.tool()
async def numbers() -> list[int]:
    return [1, 2]


@server.tool()
async def request_facts(ctx: Context) -> dict[str, object]:
    request = ctx.request_context.request
    return {
        "headers": dict(request.headers) if request else {},
        "version": ctx.request_context.protocol_version,
    }


@server.tool()
async def chatter(tag: str, ctx: Context, meet: str = "") -> str:
    """Two calls that `meet` are under way together."""
    if meet in arrivals:
        arrivals[meet].set()
    elif meet:
        await arrivals.setdefault(meet, anyio.Event()).wait()
    await ctx.report_progress(1, 2, tag)
    await ctx.log("info", tag)
    await anyio.sleep(0.2 if meet else 0)
    return tag


@server.tool()
async def hang(tag: str, ctx: Context) -> str:
    try:
        await ctx.report_progress(0)
        await anyio.sleep_forever()
    finally:
        cancelled.append(tag)


@server.tool()
async def cancellations() -> dict[str, list[str]]:
    return {"tags": cancelled}


@server.tool()
async def push_questions(ctx: Context) -> str:
    """Asks as a legacy server does, in the course of the call."""
    name = (await ctx.elicit("Who are you?", Name)).data.name
    question = types.SamplingMessage(role="user", content=types.TextContent(type="text", text=name))
    sampled = await ctx.session.create_message([question], max_tokens=5, related_request_id=ctx.request_id)
    return f"{name} {sampled.content.text}"


@server.tool()
async def round_question(ctx: Context) -> str | types.InputRequiredResult:
    """Asks as a modern server does, by having the call made again."""
    if ctx.input_responses:
        return f"{ctx.input_responses['who'].content['name']} {ctx.request_state and 'with state'}"
    params = types.ElicitRequestFormParams(message="Who are you?", requested_schema=Name.model_json_schema())
    return types.InputRequiredResult(
        input_requests={"who": types.ElicitRequest(params=params)}, request_state="s"
    )


@server.tool()
async def touch(ctx: Context) -> str:
    if ctx.request_context.protocol_version < "2026":
        await ctx.session.send_resource_updated("notes://today")
    await ctx.notify_resource_updated("notes://today")
    return "touched"


@server.resource("notes://today")
def today() -> str:
    return "sunny"


@server.resource("notes://day/{number}")
def day(number: str) -> str:
    return f"day {number}"


@server.prompt()
def documentation(topic: str) -> str:
    return f"Explain {topic}"


@server.completion()
async def complete(ref, argument, context):
    return types.Completion(values=[f"{argument.value}-completed"])


async def accept(ctx, params):
    return types.EmptyResult()


server._lowlevel_server.add_request_handler("resources/subscribe", types.SubscribeRequestParams, accept)

if len(sys.argv) == 1:
    server.run()
else:
    app = server.streamable_http_app()
    app.routes.extend(server.sse_app().routes)
    tls = dict(zip(("ssl_certfile", "ssl_keyfile"), sys.argv[2:], strict=False))
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="error", **tls)
