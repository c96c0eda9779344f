from gateway.console import oidc
from gateway.console.routes import ROUTES
from gateway.console.sessions import CODE_SECONDS, Sessions, sessions
from gateway.toolkit.feature import Call, Feature, Host, Job, Json, ToolError, tool


@tool(roles=["auditor"], secret_result=True)
async def console_link(call: Call) -> Json:
    """Makes a link that signs one browser in to the web console as you. It works once, for ten minutes.

    Someone who is known through the identity provider gets a link to sign in there.
    """
    caller = call.caller
    if caller.identity.kind == "oidc":
        # Otherwise a session could renew itself for ever, long after the provider had dropped the person.
        return {"url": call.host.url + oidc.START, "expires_in": None}
    if caller.kind not in ("operator", "token", "window") or caller.identity.kind == "agent":
        raise ToolError("The console is for people. Ask for the link with a token of your own.", "forbidden")
    return {"url": await call.use(Sessions).link(caller), "expires_in": CODE_SECONDS}


async def sweep_sessions(host: Host) -> None:
    await host.use(Sessions).sweep()


feature = Feature(
    tools=[console_link], services=[sessions, oidc.provider], jobs=[Job(600, sweep_sessions)], routes=ROUTES
)
