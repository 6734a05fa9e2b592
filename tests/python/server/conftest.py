import gguf
import pytest
from server_support import AGENT_SCRIPT, Server, write_random_model, write_scripted_model


@pytest.fixture(scope="session")
def new_path(tmp_path_factory):
    return lambda: tmp_path_factory.mktemp("served") / "tiny.gguf"


@pytest.fixture(scope="session")
def random_model(new_path):
    return write_random_model(new_path())


def starter(build_dir):
    """Yields a function that starts servers. Each must still be alive at the end, and then stop cleanly."""
    servers = []

    def start(model, *flags, **options):
        servers.append(Server(build_dir / "norma", "-m", model, *flags, **options))
        return servers[-1]

    yield start
    statuses = [server.stop() for server in servers]
    assert not any(statuses), [server.log[-3:] for server in servers]


@pytest.fixture
def serve(build_dir):
    yield from starter(build_dir)


@pytest.fixture(scope="session")
def serve_for_session(build_dir):
    yield from starter(build_dir)


@pytest.fixture
def saying(serve, new_path):
    """Serves a model that says the given pieces."""
    return lambda script, *flags: serve(write_scripted_model(new_path(), script), *flags)


@pytest.fixture(scope="session")
def server(serve_for_session, random_model):
    """Serves random weights over a vocabulary of bytes."""
    return serve_for_session(random_model, "-c", 2048, "-a", "tiny-chat")


@pytest.fixture(scope="session")
def agent(serve_for_session, new_path):
    return serve_for_session(write_scripted_model(new_path(), AGENT_SCRIPT))


@pytest.fixture(scope="session")
def thinker(serve_for_session, new_path):
    return serve_for_session(write_scripted_model(new_path(), ["<think>", "Hm, ", "well.", "</think>", "It ", "is."]))


@pytest.fixture(scope="session")
def llama(serve_for_session, new_path, test_data):
    """Serves random weights over Llama 2's vocabulary."""
    fields = gguf.GGUFReader(test_data / "vocabularies/ggml-vocab-llama-spm.gguf").fields
    vocabulary = {key: fields[f"tokenizer.ggml.{key}"].contents() for key in ("tokens", "scores", "token_type")}
    return serve_for_session(write_random_model(new_path(), vocabulary), "-c", 2048)
