"""Finds each peer's best settings, times all engines in turn, and reports the medians."""

import json
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import median

from tools.bench.engines import Engine, Flags, Norma, Work
from tools.files import replacing

TRIAL_ROUNDS = 3
TRIAL_STEPS = 16
TRIAL_PROMPT = 256


@dataclass
class Result:
    engine: Engine
    flags: Flags
    samples: list[float] = field(default_factory=list)

    @property
    def speed(self) -> float:
        return median(self.samples)


def measure(engine: Engine, work: Work, flags: Flags) -> float:
    speed = engine.speed(work, flags)
    print(f"{work.model.stem}, {work}: {' '.join([engine.name, *flags])}: {speed:.1f}", file=sys.stderr)
    return speed


def take_turns(results: Sequence[Result], work: Work, rounds: int) -> None:
    """In turns, so that a slow spell of the machine falls on all of them."""
    for _ in range(rounds):
        for result in results:
            result.samples.append(measure(result.engine, work, result.flags))


def search_flags(engine: Engine, work: Work) -> Flags:
    """Varies one setting at a time and keeps each gain, which takes far fewer trials than every combination."""
    choices = engine.choices(work)
    picks = [alternatives[0] for alternatives in choices]
    for index, alternatives in enumerate(choices):
        trials = [Result(engine, sum([*picks[:index], each, *picks[index + 1 :]], [])) for each in alternatives]
        take_turns(trials, work, TRIAL_ROUNDS)
        speeds = [trial.speed for trial in trials]
        picks[index] = alternatives[speeds.index(max(speeds))]
    return sum(picks, [])


def best_flags(engine: Engine, work: Work, cache: Path) -> Flags:
    """The result of a short search, remembered in `cache` until the engine is rebuilt."""
    trial = replace(work, prompt=min(work.prompt, TRIAL_PROMPT), steps=min(work.steps, TRIAL_STEPS))
    key = f"{engine.program.resolve()} {engine.program.stat().st_mtime_ns} {work.model.name} -t {work.threads} {trial}"
    known: dict[str, Flags] = json.loads(cache.read_text()) if cache.exists() else {}
    if key not in known and engine.choices(trial):
        known[key] = search_flags(engine, trial)
        with replacing(cache) as partial:
            partial.write_text(json.dumps(known, indent=1))
    return known.get(key, [])


def compare(engines: Sequence[Engine], work: Work, rounds: int, cache: Path) -> list[Result]:
    results = [Result(engine, best_flags(engine, work, cache)) for engine in engines]
    take_turns(results, work, rounds)
    return results


def table_row(cells: Sequence[str]) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def table_header(engines: Sequence[Engine]) -> str:
    columns = ["Model", "Work", *(engine.name for engine in engines), "Ratio to the faster peer"]
    return table_row(columns) + "\n" + table_row(["---"] * len(columns))


def table_line(work: Work, results: Sequence[Result]) -> str:
    speeds = [f"{r.speed:.1f} (`{' '.join(r.flags)}`)" if r.flags else f"{r.speed:.1f}" for r in results]
    ours = [r.speed for r in results if isinstance(r.engine, Norma)]
    theirs = [r.speed for r in results if not isinstance(r.engine, Norma)]
    ratio = f"{ours[0] / max(theirs):.2f}" if ours and theirs else "-"
    return table_row([work.model.stem, str(work), *speeds, ratio])
