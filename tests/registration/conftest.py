import pytest
from analytic import picture


@pytest.fixture(scope="session")
def plane():
    return picture((200, 180))


@pytest.fixture(scope="session")
def block():
    return picture((72, 64, 68))
