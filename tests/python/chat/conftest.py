import pytest
from chat_support import ByteVocabulary, Driver, markup_of


@pytest.fixture
def chat_driver(build_dir):
    driver = Driver(build_dir)
    yield driver
    driver.close()


@pytest.fixture
def published(chat_driver, tmp_path, test_data, path):
    """Loads the template at `path`, or of that name, with a vocabulary that has its tags."""
    if isinstance(path, str):
        path = test_data / "chat-templates" / f"{path}.jinja"
    source = path.read_text(encoding="utf-8")
    vocabulary = ByteVocabulary(tmp_path / "model.gguf", markup_of(source))
    chat_driver.load(vocabulary, source)
    return vocabulary
