import pytest


@pytest.fixture(autouse=True)
def _helm(program):
    program("helm")
