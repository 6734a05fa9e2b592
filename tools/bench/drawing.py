"""Work that nobody chose, and so nobody tuned to."""

import random
from collections.abc import Sequence
from pathlib import Path

from tools.bench.engines import Work
from tools.bench.published import PUBLISHED
from tools.bench.weights import MIXES, write_random

STEPS = 16


def drawn_works(shapes: Sequence[str], seed: int, count: int, threads: int, folder: Path) -> list[Work]:
    """Prefills and decodes, with lengths spread evenly over their logarithms. Writes the models that are missing."""
    chance = random.Random(seed)
    works = []
    for _ in range(count):
        shape, mix = chance.choice(shapes), chance.choice([mix for mix in MIXES if not mix.endswith("_MOE")])
        path = folder / f"{shape}-{mix}.gguf"
        if not path.exists():
            write_random(PUBLISHED[shape], mix, path)
        length = round(2 ** chance.uniform(4, 10))
        kinds = [
            Work(path, threads, prompt=length),
            Work(path, threads, steps=STEPS, depth=length),
            Work(path, threads, steps=STEPS, streams=chance.randint(2, 16)),
        ]
        works += chance.choices(kinds, weights=[3, 1, 1])
    return works
