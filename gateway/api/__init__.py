"""The REST API, the event stream and metrics."""
