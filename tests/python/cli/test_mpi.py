"""Ranks under mpirun, on one machine's shared memory and loopback. tools/bench/ranks.py has them on a network."""

import json
import os
import re
import shutil
import signal
import subprocess
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import pytest
from ranks import mpirun

FIXTURES = Path(__file__).resolve().parents[2] / "fixtures"


@pytest.fixture
def job(build_dir):
    """Starts `norma ARGS --mpi` on so many ranks. Leaving the block ends what is left of it."""

    @contextmanager
    def start(ranks, *args):
        with subprocess.Popen(
            [*map(str, [*mpirun(build_dir, ranks), build_dir / "norma", *args, "-t", 1, "--mpi"])],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        ) as process:
            try:
                yield process
            finally:
                process.terminate()

    return start


def finished(job, *args):
    with job(*args) as process:
        answer, log = process.communicate(timeout=300)
    return process.returncode, answer, log


def process_of_rank(launcher, rank):
    for task in Path(f"/proc/{launcher.pid}/task").iterdir():
        for child in (task / "children").read_text().split():
            if f"OMPI_COMM_WORLD_RANK={rank}".encode() in Path(f"/proc/{child}/environ").read_bytes().split(b"\0"):
                return int(child)
    raise AssertionError(f"mpirun has no rank {rank}")


def test_three_ranks_give_the_bits_of_one_process(norma, job, tmp_path):
    logits = ["logits", "-m", FIXTURES / "gemma3-62-layers.gguf", "-ub", 7, "--tokens", ",".join(map(str, range(30)))]
    norma(*logits, "-o", tmp_path / "alone.npy")
    status, _, log = finished(job, 3, *logits, "--no-mmap", "-o", tmp_path / "shared.npy")
    assert status == 0, log
    assert (tmp_path / "shared.npy").read_bytes() == (tmp_path / "alone.npy").read_bytes()
    assert re.findall(r"rank (\d) on .* runs layers (\d+)-\d+(; the head|)", log)[0] == ("1", "0", "")
    assert re.search(r"rank 0 on .* runs layers 4\d-61; the head", log)


def test_only_rank_0_answers(norma, job, tiny):
    run = ["run", "-m", tiny, "-p", "Hello", "-n", 20, "-s", 1]
    assert finished(job, 2, *run)[:2] == (0, norma(*run).stdout)
    status, answer, log = finished(job, 2, "bench", "-m", tiny, "-p", 300, "-ub", 64, "-n", 2, "-r", 1, "-o", "json")
    assert (status, len(json.loads(answer))) == (0, 2), log


@pytest.mark.parametrize(
    ("fate", "message"),
    [(signal.SIGKILL, r"rank 1 with PID \d+ on node \S+ exited"), (signal.SIGSTOP, r"rank 1 on \S+ has not answered")],
)
def test_a_lost_rank_ends_the_job_and_is_named(job, tiny, fate, message):
    with job(2, "serve", "-m", tiny, "--port", 0, "--ready-json", "--mpi-timeout", 3) as process:
        url = json.loads(process.stdout.readline())["url"]
        body = json.dumps({"prompt": "Hello", "n_predict": 5}).encode()
        request = urllib.request.Request(f"{url}/completion", body, {"Content-Type": "application/json"})
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            assert len(json.load(response)["content"]) == 5
        os.kill(process_of_rank(process, 1), fate)
        _, log = process.communicate(timeout=300)
    assert process.returncode != 0
    assert re.search(message, log), log


def test_a_rank_that_cannot_load_is_named(job, tiny, build_dir):
    bench = ["bench", "-p", 4, "-n", 0, "-m"]
    status, _, log = finished(job, 1, *bench, tiny, "--mpi", ":", "-np", 1, build_dir / "norma", *bench, "absent.gguf")
    assert status != 0
    assert re.search(r"norma: rank 1 on \S+: .*absent.gguf", log), log


def test_the_command_starts_without_its_module(build_dir, tiny, tmp_path):
    alone = shutil.copy(build_dir / "norma", tmp_path)
    bench = [alone, "bench", "-m", tiny, "-p", "4", "-n", "0", "-r", "1"]
    subprocess.run(bench, capture_output=True, check=True)
    assert "libmpi" not in subprocess.run(["ldd", alone], capture_output=True, text=True, check=True).stdout
    refused = subprocess.run([*bench, "--mpi"], capture_output=True, text=True, check=False)
    assert refused.returncode == 1
    assert re.search("norma-mpi.so cannot be loaded|this build has no MPI", refused.stderr)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["-ot", "exps"], "must be PATTERN=DEVICE"),
        (["-ot", "(exps=CPU"], "'(exps' is not a regular expression"),
        (["-ot", "exps=GPU"], "-ot names the device 'GPU'"),
        (["-ts", "3,x"], "-ts has 'x'"),
        (["-ts", "3/-1"], "a GPU's share is -1"),
        (["--n-cpu-moe", "some"], "must be a number of layers"),
        (["--fit", "maybe"], "must be on or off"),
        (["--mpi", "--mpi-timeout", 0], "--mpi-timeout is 0"),
    ],
)
def test_a_bad_placement_is_refused_even_without_a_gpu(refusal, tiny, flags, cause):
    assert cause in refusal("run", "-m", tiny, "-p", "a", *flags)
