import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    """The folder of real test data."""
    if not (folder := os.environ.get("SONOSWEEP_TEST_DATA")):
        pytest.skip("SONOSWEEP_TEST_DATA is not set")
    return Path(folder)
