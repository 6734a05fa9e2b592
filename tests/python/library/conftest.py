"""The build, installed into temporary folders as a user would have it."""

import importlib
import os
import subprocess
import sys

import pytest
from server_support import AGENT_SCRIPT, write_random_model, write_scripted_model


def install(build_dir, folder, *flags):
    subprocess.run(["cmake", "--install", build_dir, "--prefix", folder, *flags], check=True, capture_output=True)
    return folder


@pytest.fixture(scope="session")
def prefix(build_dir, tmp_path_factory):
    return install(build_dir, tmp_path_factory.mktemp("prefix"))


@pytest.fixture(scope="session")
def site(build_dir, tmp_path_factory):
    """The folder that holds the Python package."""
    folder = install(build_dir, tmp_path_factory.mktemp("site"), "--component", "python")
    if not (folder / "norma").exists():
        pytest.skip("the build was configured without NORMA_PYTHON")
    return folder


@pytest.fixture(scope="session")
def package(site):
    sys.path.insert(0, str(site))
    return importlib.import_module("norma")


@pytest.fixture(scope="session")
def python(site):
    """Runs another interpreter that has the package, and returns the finished process."""

    def run(*arguments):
        command = [sys.executable, *map(str, arguments)]
        environment = os.environ | {"PYTHONPATH": str(site)}
        return subprocess.run(command, env=environment, input="", capture_output=True, text=True, timeout=120)

    return run


@pytest.fixture(scope="session")
def random_file(tmp_path_factory):
    return write_random_model(tmp_path_factory.mktemp("library") / "random.gguf")


@pytest.fixture(scope="session")
def agent_file(tmp_path_factory):
    return write_scripted_model(tmp_path_factory.mktemp("library") / "agent.gguf", AGENT_SCRIPT)


@pytest.fixture(scope="session")
def greeter_file(tmp_path_factory):
    """Says "Grüß dich", with a character cut in two."""
    return write_scripted_model(tmp_path_factory.mktemp("library") / "greeter.gguf", ["Gr", 0xC3, 0xBC, "ß dich"])


@pytest.fixture(scope="session")
def model(package, random_file):
    return package.Model(random_file, threads=1, context=512, sequences=4)
