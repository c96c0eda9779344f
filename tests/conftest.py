import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.harness import Gateway

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def data_dir():
    """The public data sets, which are not part of the repository."""
    folder = os.environ.get("FRACTA_TEST_DATA")
    if not folder:
        pytest.skip("FRACTA_TEST_DATA does not name the public data sets")
    return Path(folder)


@pytest.fixture(scope="module")
def start_gateway(tmp_path_factory):
    """Starts gateways that last until the module's end. `prepare(project)` may write files first."""
    started = []

    def start(settings=None, *, env=None, prepare=None):
        gateway = Gateway(tmp_path_factory.mktemp("gateway"), settings, env)
        started.append(gateway)
        if prepare:
            prepare(gateway.project)
        return gateway.start()

    yield start
    for gateway in started:
        gateway.stop()
