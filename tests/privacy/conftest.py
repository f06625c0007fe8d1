import pytest

from tests.support.privacy import Officer


@pytest.fixture
def officer(world):
    return Officer(world)
