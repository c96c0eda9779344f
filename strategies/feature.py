from collections.abc import AsyncIterator

from gateway.toolkit.feature import Feature, Host, Section
from strategies.settings import StrategySettings
from strategies.workers import Workers

SETTINGS = Section("strategies", StrategySettings, StrategySettings, "Limits on strategy runs, and what is kept.")


async def workers(host: Host) -> AsyncIterator[Workers]:
    home = host.project.home
    service = Workers(home / "cells" / host.replica, lambda: host.settings[SETTINGS], [home], host.processes)
    yield service
    await service.sandbox.close()


feature = Feature(services=[workers], sections=[SETTINGS])
