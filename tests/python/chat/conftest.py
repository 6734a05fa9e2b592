import pytest
from chat_support import Driver


@pytest.fixture
def chat_driver(build_dir):
    driver = Driver(build_dir)
    yield driver
    driver.close()
