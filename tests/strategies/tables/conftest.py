import itertools

import pytest

_numbers = itertools.count()


@pytest.fixture
def new_agent(engine):
    def new_agent(role="explorer"):
        name = f"{role}-{next(_numbers)}"
        client = engine.caller(name, role)
        client.name = name
        return client

    return new_agent


@pytest.fixture
def agent(new_agent):
    return new_agent()
