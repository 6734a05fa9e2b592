"""Writes the stock phrases that speculation guesses from: what chat models' replies most often go on with."""

import argparse
import json
import re
from collections import Counter, defaultdict
from pathlib import Path

from tools.files import replacing
from tools.speculation.prompts import TOPIC_OF

TABLE = Path(__file__).parents[2] / "data/phrases.inc"
LONGEST_CONTEXT = 3  # As in phrasebook.cpp.
MOST_PHRASES = 12000
MOST_FOLLOWERS = 4
# About where tokenizers cut, so that the table suits any vocabulary.
PIECE = re.compile(r"'[a-z]+| ?[^\W\d_]+|\d| ?(?:[^\s\w]|_)+|\s+(?!\S)|\s")

Context = tuple[str, ...]


def followers(replies: dict[str, str]) -> dict[Context, dict[str, list[str]]]:
    """For each context, and each piece that has followed it, the topic of each reply in which it did."""
    found: dict[Context, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for prompt, reply in sorted(replies.items()):
        pieces = PIECE.findall(reply)
        lengths = range(2, LONGEST_CONTEXT + 2)
        runs = Counter(tuple(pieces[at : at + n]) for n in lengths for at in range(len(pieces) - n + 1))
        for run in runs:
            found[run[:-1]][run[-1]].append(TOPIC_OF.get(prompt, prompt))
    return found


def phrases(replies: dict[str, str]) -> list[tuple[str, str, int]]:
    """Each has a context, the next piece, and its chance in percent."""
    chances: dict[tuple[Context, str], float] = {}
    worth: dict[tuple[Context, str], float] = {}
    for context, seen in followers(replies).items():
        tries = sum(map(len, seen.values()))
        for piece, topics in sorted(seen.items(), key=lambda entry: -len(entry[1]))[:MOST_FOLLOWERS]:
            chances[context, piece] = (len(topics) - 0.75) / (tries + 1.5)  # What was seen seldom is trusted less.
            if chances[context, piece] >= 0.04 and len(set(topics)) > 1 and "".join((*context, piece)).isascii():
                worth[context, piece] = chances[context, piece] * tries
    # A phrase is worth only what it says beyond the shorter context.
    for context, piece in worth:
        worth[context, piece] *= 1 - chances.get((context[1:], piece), 0) / chances[context, piece]
    best = sorted(worth, key=lambda phrase: -worth[phrase])[:MOST_PHRASES]
    return sorted(("".join(context), piece, round(100 * chances[context, piece])) for context, piece in best)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.speculation.phrasebook", description=__doc__)
    parser.add_argument("replies", type=Path, help="from tools.speculation.corpus")
    replies = json.loads(parser.parse_args().replies.read_text())
    lines = ["// Written by tools/speculation/phrasebook.py: a context, what comes next, and its chance in percent."]
    lines += ["{" + json.dumps(phrase)[1:-1] + "}," for phrase in phrases(replies)]
    with replacing(TABLE) as path:
        path.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
