import pytest
from fleets import Site


@pytest.fixture
def site():
    with Site() as made:
        yield made
