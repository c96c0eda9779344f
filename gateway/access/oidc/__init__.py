"""Signing in through an OpenID Connect provider: the gateway as a resource server, and the CLI as a client."""
