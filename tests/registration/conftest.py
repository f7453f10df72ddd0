import numpy as np
import pytest
from analytic import picture

from sonosweep import Image


@pytest.fixture(scope="session")
def plane():
    return picture((200, 180))


@pytest.fixture(scope="session")
def block():
    return picture((72, 64, 68))


@pytest.fixture(scope="session")
def twins(plane):
    """The plane, and beside it the same turned half round about x = 100."""
    return Image(np.hstack([plane.array, plane.array[::-1, ::-1]]), plane.world_from_index)
