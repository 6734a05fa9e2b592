"""The current figures, and the page and chart of the manual that are written from them."""

import argparse
import json
from dataclasses import asdict, dataclass
from pathlib import Path

from tools.bench.chart import Speeds, chart, ratio
from tools.bench.compare import table_row
from tools.files import replacing

ROOT = Path(__file__).resolve().parents[2]
DATA = "tools/bench/figures.json"

OPENING = """\
<!-- Written by `python -m tools.bench page` from tools/bench/figures.json. -->
# Performance

```sh
norma bench -m model.gguf --profile
```

This times your model, and shows each op's share of the machine's limits.

Unless a table says otherwise, the engines take turns on one file, with two threads each. A figure is the median of
three or five runs, and each peer has the best of its settings. The ratio is of the first column to the fastest other.
The machines are shared virtual ones, so compare only within a row. The tool finds a peer's best settings by trying its
flash attention, repacking, merged QKV and batch size one at a time, and binds its threads to cores.
"""

CLOSING = """\
## Measuring again

Run the commands above after `scripts/venv fixtures`, with `build/venv/bin/python`. With `--record MACHINE`, each
updates its rows of that machine's table on this page. The modules `every_type`, `serving`, `several_models`,
`tokenizing` and `norms` in `tools.bench` time other parts.
"""


@dataclass
class Table:
    machine: str
    note: str
    rows: dict[str, Speeds]


@dataclass
class Subject:
    title: str
    method: str
    commands: list[str]
    tables: list[Table]


def load(root: Path = ROOT) -> list[Subject]:
    subjects = json.loads((root / DATA).read_text(encoding="utf-8-sig"))
    return [Subject(**each | {"tables": [Table(**table) for table in each["tables"]]}) for each in subjects]


def table_text(table: Table) -> str:
    columns = list(dict.fromkeys(name for speeds in table.rows.values() for name in speeds))
    lines = [table_row(["Work", *columns, "Ratio"]), "|---" * (len(columns) + 2) + "|"]
    for work, speeds in table.rows.items():
        cells = [f"{speeds[name]:,g}" if name in speeds else "" for name in columns]
        lines.append(table_row([work, *cells, f"{ratio(speeds):.2f}"]))
    return "\n\n".join(filter(None, [f"### {table.machine}", table.note, "\n".join(lines)])) + "\n"


def page(subjects: list[Subject]) -> str:
    parts = [OPENING]
    for subject in subjects:
        commands = "\n".join(subject.commands)
        parts += [f"## {subject.title}\n\n```sh\n{commands}\n```\n\n{subject.method}\n"]
        parts += map(table_text, subject.tables)
    return "\n".join([*parts, CLOSING])


def files(subjects: list[Subject]) -> dict[str, str]:
    """The text of each file that holds figures, by its path in the repository."""
    return {
        DATA: json.dumps([asdict(subject) for subject in subjects], indent=1, ensure_ascii=False) + "\n",
        "docs/performance.md": page(subjects),
        "docs/speed.svg": chart(subjects[0].tables[0].rows),
    }


def save(subjects: list[Subject], root: Path = ROOT) -> None:
    for name, text in files(subjects).items():
        with replacing(root / name) as partial:
            partial.write_text(text, encoding="utf-8")


def record(title: str, machine: str, work: str, speeds: Speeds, root: Path = ROOT) -> None:
    """Replaces or adds one row, to three significant digits."""
    if len(speeds) < 2:
        raise ValueError(f"cannot record '{work}': there is nothing to compare it with")
    subjects = load(root)
    [tables] = [subject.tables for subject in subjects if subject.title == title]
    if all(table.machine != machine for table in tables):
        tables.append(Table(machine, "", {}))
    [rows] = [table.rows for table in tables if table.machine == machine]
    rows[work] = {name: float(f"{speed:.3g}") for name, speed in speeds.items()}
    save(subjects, root)


def add_record_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--record", metavar="MACHINE", help="put the figures under this heading of docs/performance.md")
