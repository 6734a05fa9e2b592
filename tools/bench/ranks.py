"""Runs a model on three MPI ranks, each in a network namespace of its own, with and without a delay between them.

It needs root, iproute2, ping and Open MPI, and on a kernel without netem, vde-switch and vde-wirefilter. Everything
happens in a new network namespace, which has no way out.
"""

import argparse
import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from http.client import HTTPConnection
from itertools import combinations, permutations
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from tools.bench import figures

NETWORK = "10.77.0"
HOSTS = [f"{NETWORK}.{rank + 1}" for rank in range(3)]
TITLE = "Several machines"

# It stands in for ssh. A name of its own keeps a rank from finding the others in shared memory.
AGENT = """#!/bin/sh
host=$1
shift
exec ip netns exec "$host" unshare --uts sh -c "hostname host${host##*.}; $*"
"""


def run(*words: object) -> str:
    process = subprocess.run([*map(str, words)], stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if process.returncode != 0:
        raise SystemExit(f"{' '.join(map(str, words))}\n{process.stderr}")
    return process.stdout


def ip(*lines: str) -> None:
    for line in lines:
        run("ip", *line.split())


def make_hosts() -> None:
    Path("/run/netns").mkdir(exist_ok=True)
    run("mount", "-t", "tmpfs", "none", "/run/netns")
    ip("link set lo up", "link add hub up type bridge", f"address add {NETWORK}.254/24 dev hub")
    for rank, host in enumerate(HOSTS):
        ip(f"netns add {host}", f"link add link{rank} master hub up type veth peer name eth0 netns {host}")
        ip(*(f"-n {host} {line}" for line in ("link set lo up", "link set eth0 up", f"address add {host}/24 dev eth0")))


@contextmanager
def background(*words: object) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen([*map(str, words)], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


def add_delay(milliseconds: int, folder: Path, stack: ExitStack) -> str:
    """Each way between any two hosts. Returns what does it."""
    netem = ["qdisc", "add", "dev", "eth0", "root", "netem", "delay", f"{milliseconds}ms"]
    if all(subprocess.run(["tc", "-n", host, *netem], capture_output=True).returncode == 0 for host in HOSTS):
        return "netem"
    # wirefilter delays a wire by whole milliseconds, so each two hosts get one. Isolated ports form no loop.
    ports = []
    for rank in range(len(HOSTS)):
        ip(f"link add near{rank} up type bridge", f"link set link{rank} master near{rank}")
        ip(f"link add up{rank} type veth peer name down{rank}")
        ports += [(f"up{rank}", f"near{rank}"), (f"down{rank}", "hub")]
    for a, b in permutations(range(len(HOSTS)), 2):
        ip(f"tuntap add wire{a}{b} mode tap")
        ports.append((f"wire{a}{b}", f"near{a}"))
    for port, bridge in ports:
        ip(f"link set {port} master {bridge}", f"link set {port} type bridge_slave isolated on", f"link set {port} up")
    for a, b in combinations(range(len(HOSTS)), 2):
        socket = folder / f"switch{a}{b}"
        switch = stack.enter_context(background("vde_switch", "--hub", "--tap", f"wire{a}{b}", "--sock", socket))
        while not (socket / "ctl").exists() and switch.poll() is None:
            os.sched_yield()
        stack.enter_context(background("wirefilter", "-v", f"{socket}:tap://wire{b}{a}", "-d", milliseconds))
    return "wirefilter"


def one_way_delay() -> float:
    output = run("ip", "netns", "exec", HOSTS[0], "ping", "-c", 30, "-i", 0.02, "-w", 10, HOSTS[1])
    return median(map(float, re.findall(r"time=([\d.]+)", output))) / 2


class Job:
    def __init__(self, args: argparse.Namespace, folder: Path) -> None:
        agent = folder / "agent"
        agent.write_text(AGENT)
        agent.chmod(0o755)
        settings = {"plm_rsh_agent": agent, "plm_rsh_no_tree_spawn": 1, "routed": "direct", "pml": "ob1"}
        settings |= {
            "btl": "self,tcp",
            "btl_tcp_if_include": f"{NETWORK}.0/24",
            "oob_tcp_if_include": f"{NETWORK}.0/24",
        }
        self.mpirun: list[object] = ["mpirun", "--allow-run-as-root", "--bind-to", "none", "--host", ",".join(HOSTS)]
        self.mpirun += [word for name, value in settings.items() for word in ("--mca", name, value)]
        self.args = args
        self.folder = folder

    def command(self, is_shared: bool, name: str, *flags: object) -> list[object]:
        alone = [self.args.norma.resolve(), name, "-m", self.args.model.resolve(), "-t", self.args.t, *flags]
        return [*self.mpirun, *alone, "--mpi"] if is_shared else alone

    def logits(self, is_shared: bool) -> bytes:
        tokens = ",".join(str(token * 7 % 1000) for token in range(300))
        run(*self.command(is_shared, "logits", "--tokens", tokens, "-o", self.folder / "logits.npy"))
        return (self.folder / "logits.npy").read_bytes()

    def served(self, is_shared: bool) -> Any:
        host = HOSTS[0] if is_shared else "127.0.0.1"
        flags = ["--host", host, "--port", 0, "--no-api-key", "--ready-json", "--cache-disk", 0, "-c", 1024]
        with background(*self.command(is_shared, "serve", *flags)) as server:
            assert server.stdout is not None
            connection = HTTPConnection(host, json.loads(server.stdout.readline())["port"])
            request = {"prompt": list(range(200)), "n_predict": 16, "n_probs": 5, "temperature": 0, "ignore_eos": True}
            connection.request("POST", "/completion", json.dumps(request))
            return json.load(connection.getresponse())["completion_probabilities"]

    def speeds(self, is_shared: bool) -> dict[str, float]:
        sizes = ["-p", self.args.p, "-n", self.args.n, "-r", self.args.r, "-o", "json"]
        results = json.loads(run(*self.command(is_shared, "bench", *sizes)))
        return {
            f"prefill {each['n_prompt']}" if each["n_prompt"] else f"decode {each['n_gen']}": median(each["samples_ts"])
            for each in results
        }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.bench.ranks", description=__doc__)
    parser.add_argument("job", choices=["check", "time"], help="compare the bits of logits and of a server, or time")
    parser.add_argument("model", type=Path, metavar="GGUF")
    parser.add_argument("--norma", type=Path, default=Path("build/norma"), metavar="PROGRAM")
    parser.add_argument("--delay", type=int, default=1, metavar="MS", help="each way between two ranks")
    for flag, usual, meaning in ("t", 2, "threads"), ("r", 3, "runs"), ("p", 512, "prompt tokens"), ("n", 32, "steps"):
        parser.add_argument(f"-{flag}", type=int, default=usual, help=meaning)
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    figures.add_record_flag(parser)
    args = parser.parse_args()
    if not args.inside:
        again = [sys.executable, "-m", "tools.bench.ranks", *sys.argv[1:], "--inside"]
        raise SystemExit(subprocess.call(["unshare", "--net", "--mount", *again]))

    make_hosts()
    with TemporaryDirectory() as name, ExitStack() as stack:
        job = Job(args, Path(name))
        columns = {"One process": job.speeds(False), "Three ranks": job.speeds(True)} if args.job == "time" else {}
        print(f"One way takes {one_way_delay():.2f} ms.")
        means = add_delay(args.delay, Path(name), stack)
        print(f"With {means} it takes {one_way_delay():.2f} ms.", flush=True)
        if args.job == "check":
            if job.logits(True) != job.logits(False) or job.served(True) != job.served(False):
                raise SystemExit("The bits differ.")
            return print("The logits and the server's probabilities have the bits of one process.")
        columns = {f"Three ranks, {args.delay:g} ms apart": job.speeds(True)} | dict(reversed(columns.items()))
    for work in columns["One process"]:
        speeds = {column: rows[work] for column, rows in columns.items()}
        print(work, {column: round(speed, 1) for column, speed in speeds.items()})
        if args.record:
            figures.record(TITLE, args.record, f"{args.model.stem}, {work}", speeds)
    return None


main()
