import pytest
from text_support import TextDriver

from tools.vocabularies import write_small_vocabulary


@pytest.fixture
def text_driver(build_dir):
    driver = TextDriver(build_dir)
    yield driver
    driver.close()


@pytest.fixture
def small_driver(text_driver, tmp_path):
    """The driver, with the small vocabulary loaded."""
    text_driver("load", model=str(write_small_vocabulary(tmp_path / "small.gguf")))
    return text_driver
