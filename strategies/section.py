"""Where the gateway keeps `StrategySettings`. Apart from them, so that `strategy test` loads no gateway."""

from gateway.toolkit.feature import Section
from strategies.settings import StrategySettings

SETTINGS = Section(
    "strategies", StrategySettings, StrategySettings, "Limits on strategy runs, and what is kept."
)
