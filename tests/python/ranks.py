"""Starts the ranks of an MPI job on one machine's shared memory and loopback."""

import shutil

import pytest

SETTINGS = {"btl": "self,vader", "pml": "ob1", "oob_tcp_if_include": "lo", "btl_vader_single_copy_mechanism": "none"}


def mpirun(build_dir, ranks):
    """The words that go before the program. The test is skipped where there is no MPI."""
    if not (shutil.which("mpirun") and (build_dir / "norma-mpi.so").exists()):
        pytest.skip("MPI is not installed")
    settings = [word for name, value in SETTINGS.items() for word in ("--mca", name, value)]
    return ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", *settings, "-np", str(ranks)]
