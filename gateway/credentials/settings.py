"""A server's `oauth` settings."""

from gateway.settings.validation import Model


class OAuthSettings(Model):
    client_id: str | None = None
    """The client registered with the authorization server."""
