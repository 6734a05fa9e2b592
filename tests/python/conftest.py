"""Fixtures shared by the Python tests."""

import functools
import os
import subprocess
from pathlib import Path

import pytest
from wine import KNOWN_FAULTS, LINUX_ONLY, WINDOWS_DIR, reason_for, running_wine, with_slashes, write_launcher

from tools.checkpoints.golden import Golden

ROOT = Path(__file__).resolve().parents[2]
os.environ["LLAMA_ARG_CACHE_DISK"] = "0"  # Or one test's server would find the prefixes of another's.
os.environ["NORMA_VULKAN_DEVICES"] = "none"  # Tests that want a GPU ask for one.


def pytest_collection_modifyitems(items):
    for item in items if WINDOWS_DIR else []:
        if reason := reason_for(item.nodeid, LINUX_ONLY):
            item.add_marker(pytest.mark.skip(reason))
        if reason := reason_for(item.nodeid, KNOWN_FAULTS):
            item.add_marker(pytest.mark.xfail(reason=reason))


@pytest.fixture(scope="session")
def native_build_dir():
    """$NORMA_BUILD_DIR, or build/."""
    return Path(os.environ.get("NORMA_BUILD_DIR", ROOT / "build")).resolve()


@pytest.fixture(scope="session")
def build_dir(native_build_dir, tmp_path_factory):
    """The folder that holds the programs under test. If they are for Windows, its `norma` starts Wine."""
    if not WINDOWS_DIR:
        yield native_build_dir
        return
    with running_wine():
        yield write_launcher(tmp_path_factory.mktemp("wine") / "norma", Path(WINDOWS_DIR, "norma.exe")).parent


@pytest.fixture(scope="session")
def norma(build_dir):
    """Runs the `norma` command and returns the finished process, with its output as text.

    The run must succeed unless `check=False`. `env` adds to the environment, and `input` is standard input.
    """

    def run(*args, check=True, input="", env=None):
        process = subprocess.run(
            [build_dir / "norma", *map(str, args)],
            input=input,
            env=os.environ | {name: str(value) for name, value in (env or {}).items()},
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
        if WINDOWS_DIR:
            process.stdout, process.stderr = with_slashes(process.stdout), with_slashes(process.stderr)
        assert not check or process.returncode == 0, process.stderr
        return process

    return run


@pytest.fixture(scope="session")
def tiny_encoder(norma, tmp_path_factory):
    """Converts one of the checkpoints of tools/encoders/tiny.py, and returns the file with what it should give."""
    from tools.encoders.tiny import ALL_CASES, GOLDENS

    @functools.cache
    def convert(name, precision="f32"):
        golden = Golden.load(GOLDENS / f"{name}.npz")
        folder = ALL_CASES[name].write(golden, tmp_path_factory.mktemp(name))
        norma("convert", folder, "-o", folder / "tiny.gguf", "--outtype", precision)
        return folder / "tiny.gguf", golden.logits

    return convert


@pytest.fixture(scope="session")
def tiny_tower(norma, tmp_path_factory):
    """Converts one of the checkpoints of tools/towers/cases.py, and returns the model's file and the tower's."""
    from tools.towers.cases import CASES, FOLDER, TowerGolden, write_checkpoint

    @functools.cache
    def convert(name):
        golden = TowerGolden.load(FOLDER / name / "checkpoint.npz")
        folder = write_checkpoint(CASES[name], golden, tmp_path_factory.mktemp(name))
        norma("convert", folder, "-o", folder / "model.gguf", "--outtype", "f32")
        norma("convert", folder, "-o", folder / "tower.gguf", "--outtype", "f32", "--mmproj")
        return folder / "model.gguf", folder / "tower.gguf"

    return convert


@pytest.fixture(scope="session")
def test_data():
    """The folder of third-party vocabularies and chat templates, which is not part of the repository."""
    folder = os.environ.get("NORMA_TEST_DATA")
    if not folder:
        pytest.skip("NORMA_TEST_DATA is not set")
    return Path(folder).resolve()
