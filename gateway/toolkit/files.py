"""Reading and checking users' files, inside the gateway or out of it."""

from gateway.errors import FileProblems, ToolError
from gateway.project import write_private
from gateway.settings.documents import Document, parse_yaml, read_text, read_yaml
from gateway.settings.units import Duration, Size, parse_duration, parse_size
from gateway.settings.validation import Model, Tidy, suggestion

__all__ = [
    "Document",
    "Duration",
    "FileProblems",
    "Model",
    "Size",
    "Tidy",
    "ToolError",
    "parse_duration",
    "parse_size",
    "parse_yaml",
    "read_text",
    "read_yaml",
    "suggestion",
    "write_private",
]
