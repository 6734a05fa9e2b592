"""How each engine is asked for one measurement, and which of its settings are worth trying."""

import json
import os
import shlex
import subprocess
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

Flags = list[str]

# The alternatives for one setting. The first is where the search for the best starts.
Choice = list[Flags]


class EngineError(Exception):
    pass


@dataclass(frozen=True)
class Work:
    """A prefill of `prompt` tokens, or else `steps` of decoding in each of `streams` that hold `depth` tokens."""

    model: Path
    threads: int
    prompt: int = 0
    steps: int = 0
    depth: int = 0
    streams: int = 1

    def __str__(self) -> str:
        if self.prompt:
            return f"prefill {self.prompt}"
        depth = f" at depth {self.depth}" if self.depth else ""
        streams = f", {self.streams} streams" if self.streams > 1 else ""
        return f"decode {self.steps}{depth}{streams}"


def run(*command: object) -> subprocess.CompletedProcess[str]:
    words = [str(word) for word in command]
    environment = {"OMP_PROC_BIND": "true", **os.environ}  # Unbound, a peer's threads may share one core.
    with TemporaryDirectory() as folder:  # ik_llama.cpp leaves a log file where it runs.
        process = subprocess.run(
            words, cwd=folder, env=environment, input="", capture_output=True, text=True, errors="replace"
        )
    if process.returncode != 0:
        last_line = process.stderr.strip().rpartition("\n")[2]
        raise EngineError(f"{shlex.join(words)} ended with status {process.returncode}: {last_line}")
    return process


def choice(flag: str, *values: object) -> Choice:
    return [[flag, str(value)] for value in values]


@dataclass(frozen=True)
class Engine(ABC):
    name: str
    program: Path

    @abstractmethod
    def speed(self, work: Work, flags: Flags) -> float:
        """Tokens a second, from one timed run after a warm-up."""

    def choices(self, work: Work) -> list[Choice]:
        return []

    def report(self, work: Work, *flags: object, command: tuple[str, ...] = (), runs: int = 1) -> Any:
        """The record of one test, in llama-bench's JSON."""
        common = ["-m", work.model, "-t", work.threads, "-r", runs, "-o", "json"]
        output = run(self.program, *command, *common, *flags).stdout
        if "{" not in output:
            raise EngineError(f"{self.program} printed no result")
        return json.JSONDecoder().raw_decode(output, output.index("{"))[0]  # Log lines may surround it.


class Norma(Engine):
    def speed(self, work: Work, flags: Flags) -> float:
        sizes = ["-p", work.prompt, "-n", work.steps, "-d", work.depth, "-npl", work.streams]
        return float(self.report(work, *sizes, *flags, command=("bench",))["avg_ts"])


class Peer(Engine):
    """`program` is a llama-bench. Several streams need the llama-batched-bench beside it."""

    def version(self, model: Path) -> str:
        return str(self.report(Work(model, threads=1), "-p", 0, "-n", 1)["build_commit"])

    def batched_speed(self, work: Work, flags: Flags) -> float:
        depth = max(work.depth, 1)  # It cannot start from an empty prompt.
        sizes = ["-npp", depth, "-ntg", work.steps, "-npl", work.streams, "-c", work.streams * (depth + work.steps)]
        program = self.program.with_name("llama-batched-bench")
        process = run(program, "-m", work.model, "-t", work.threads, "-tb", work.threads, *sizes, *flags)
        lines = (process.stdout + process.stderr).splitlines()  # The peers differ in which holds the table.
        table = [[cell.strip() for cell in line.split("|")] for line in lines if line.startswith("|")]
        if len(table) != 3:
            raise EngineError(f"{program} printed no result")
        return float(table[2][table[0].index("S_TG t/s")])

    def batch_sizes(self, work: Work) -> list[Choice]:
        return [[[], ["-ub", "128"]]] if work.prompt > 128 else []


class LlamaCpp(Peer):
    def speed(self, work: Work, flags: Flags) -> float:
        if work.streams > 1:
            return self.batched_speed(work, flags)
        return float(self.report(work, "-p", work.prompt, "-n", work.steps, "-d", work.depth, *flags)["avg_ts"])

    def choices(self, work: Work) -> list[Choice]:
        attention = choice("-fa", "on", "off")
        if work.streams > 1:
            return [attention, [["--repack"], ["--no-repack"]], [["-no-kvu"], ["-kvu"]]]
        return [attention, choice("--repack", 1, 0), *self.batch_sizes(work)]


class IkLlamaCpp(Peer):
    def speed(self, work: Work, flags: Flags) -> float:
        if work.streams > 1:
            return self.batched_speed(work, flags)
        if work.depth:
            return float(self.report(work, "-p", 0, "-n", 0, "-gp", f"{work.depth},{work.steps}", *flags)["avg_ts"])
        # Its own warm-up is one token, which leaves a prefill's buffers untouched.
        test = self.report(work, "-p", work.prompt, "-n", work.steps, *flags, runs=2 if work.prompt else 1)
        return float(test["samples_ts"][-1])

    def choices(self, work: Work) -> list[Choice]:
        if work.streams > 1:
            return [choice("-fa", 1, 0), [["-rtr"], []], [[], ["-mqkv"]]]
        return [choice("-fa", 1, 0), choice("-rtr", 1, 0), choice("-mqkv", 0, 1), *self.batch_sizes(work)]
