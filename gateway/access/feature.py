"""The tools, routes and upkeep of identity, policy and secrets."""

from gateway.access import callers, doubts, explain, failed_logins, replay, secret_tools, token_tools
from gateway.access.oidc import resource
from gateway.access.oidc.settings import OIDC
from gateway.toolkit.feature import Feature, Host, Job


async def forget_labels(host: Host) -> None:
    def is_gone(caller_id: str) -> bool:
        caller = host.callers.get(caller_id)
        return caller is None or host.callers.bar(caller) == "revoked"

    await host.seen.forget(is_gone)


feature = Feature(
    tools=[
        token_tools.token_create,
        token_tools.token_list,
        token_tools.token_revoke,
        secret_tools.secret_set,
        secret_tools.secret_list,
        secret_tools.secret_delete,
        secret_tools.secret_rotate_key,
        callers.caller_list,
        callers.caller_block,
        callers.caller_unblock,
        explain.policy_explain,
        explain.policy_who,
        replay.policy_replay,
    ],
    services=[resource.oidc, failed_logins.failed_logins],
    sections=[OIDC],
    jobs=[Job(3600, forget_labels), Job(failed_logins.PERIOD, failed_logins.close_period, everywhere=True)],
    checks=[doubts.findings, secret_tools.findings, resource.findings],
    routes=resource.ROUTES,
    authenticate=resource.authenticate,
)
