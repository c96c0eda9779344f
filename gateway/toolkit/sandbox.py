"""Running untrusted code in a confined process, inside the gateway or out of it. Start with `Sandbox`."""

from gateway.confinement.cell import Cell
from gateway.confinement.channel import Channel
from gateway.confinement.restrictions import Limits, missing_layers
from gateway.confinement.sandbox import Sandbox
from gateway.processes import Processes

__all__ = ["Cell", "Channel", "Limits", "Processes", "Sandbox", "missing_layers"]
