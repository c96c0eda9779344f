"""Fills the tool-discovery ontology from what the gateway knows. It writes as `system`, through the tools."""
