"""Records tiny transformers checkpoints under tests/checkpoints, for the tests of `norma convert`."""

import argparse
import fnmatch
import sys
from pathlib import Path

from tools.checkpoints.cases import CASES
from tools.checkpoints.record import record


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.checkpoints", description=__doc__)
    parser.add_argument(
        "patterns", nargs="*", default=["*"], metavar="PATTERN", help="the checkpoints to record, such as 'olmo*'"
    )
    parser.add_argument("-o", "--output", type=Path, default=Path("tests/checkpoints"), metavar="FOLDER")
    args = parser.parse_args()

    for pattern in args.patterns:
        if not fnmatch.filter(CASES, pattern):
            sys.exit(f"no checkpoint matches '{pattern}'")
    for name in sorted({name for pattern in args.patterns for name in fnmatch.filter(CASES, pattern)}):
        record(CASES[name]).save(args.output / f"{name}.npz")
        print(name, flush=True)


main()
