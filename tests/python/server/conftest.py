import gguf
import pytest
from mock_hub import MockHub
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
        servers.append(Server(build_dir / "norma", *(["-m", model] if model else []), *flags, **options))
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
def hub(random_model):
    """Has the shelf's model a, made large enough for its download to report progress."""
    with MockHub() as server:
        server.files = {"tiny-Q8_0.gguf": random_model.read_bytes() + bytes(4 << 20)}
        yield server


@pytest.fixture
def home(tmp_path, hub):
    """The variables for a user who has no models yet."""
    folders = {"NORMA_CACHE": "norma", "HF_HOME": "hf", "HF_HUB_CACHE": "hf/hub", "OLLAMA_MODELS": "ollama"}
    others = {"HF_ENDPOINT": hub.url, "HF_TOKEN": "", "HF_HUB_OFFLINE": "", "no_proxy": "127.0.0.1"}
    return {name: str(tmp_path / folder) for name, folder in folders.items()} | others


@pytest.fixture
def shelf(tmp_path):
    """A folder with the models a, b and c."""
    (tmp_path / "shelf").mkdir()
    for seed, name in enumerate("abc"):
        write_random_model(tmp_path / f"shelf/{name}.gguf", seed=seed)
    return tmp_path / "shelf"


@pytest.fixture
def router(serve, home, shelf):
    """Serves the shelf, and all else that the user has."""
    return lambda *flags: serve(None, "--models-dir", shelf, *flags, env=home)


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
