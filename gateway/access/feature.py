from gateway.access import secret_tools, token_tools
from gateway.toolkit.feature import Feature

feature = Feature(
    tools=[
        token_tools.token_create,
        token_tools.token_list,
        token_tools.token_revoke,
        secret_tools.secret_set,
        secret_tools.secret_list,
        secret_tools.secret_delete,
    ],
)
