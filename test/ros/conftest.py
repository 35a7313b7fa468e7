import pytest


@pytest.fixture
def robot():
    from robot import Robot

    with Robot() as made:
        yield made
