"""Draws the table that `time` prints as bars, each row scaled to its faster peer."""

from dataclasses import dataclass
from html import escape
from itertools import dropwhile, takewhile

COLOURS = ["#1f6feb", "#afb8c1", "#6e7781"]
WIDTH = 760
LABELS = 290
LONGEST_BAR = 340
BAR = 11
GAP = 12
TOP = 44


@dataclass
class Row:
    label: str
    speeds: list[float]  # norma's is the first.

    @property
    def lengths(self) -> list[float]:
        return [speed / max(self.speeds[1:]) for speed in self.speeds]


def read_table(markdown: str) -> tuple[list[str], list[Row]]:
    """The engines and rows of the first table of speeds."""
    start = dropwhile(lambda line: not line.startswith("| Model | Work |"), markdown.splitlines())
    lines = takewhile(lambda line: line.startswith("|"), start)
    cells = [[cell.strip() for cell in line.strip("| ").split("|")] for line in lines]
    if len(cells) < 3 or len(cells[0]) < 5:
        raise ValueError("found no table with the speeds of norma and a peer")
    rows = [Row(f"{row[0]}, {row[1]}", [float(cell.split()[0]) for cell in row[2:-1]]) for row in cells[2:]]
    return cells[0][2:-1], rows


def text(x: float, y: float, words: str, anchor: str = "start", size: int = 13) -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" font-size="{size}">{escape(words)}</text>'


def bar(x: float, y: float, length: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{length:.0f}" height="{BAR - 1}" fill="{colour}"/>'


def chart(markdown: str) -> str:
    engines, rows = read_table(markdown)
    unit = LONGEST_BAR / max(length for row in rows for length in row.lengths)
    pitch = BAR * len(engines) + GAP
    shapes = [text(LABELS - 10, 24, "Tokens a second", "end")]
    for index, engine in enumerate(engines):
        shapes += [bar(LABELS + 110 * index, 15, BAR, COLOURS[index]), text(LABELS + 110 * index + 16, 24, engine)]
    for number, row in enumerate(rows):
        top = TOP + number * pitch
        shapes.append(text(LABELS - 10, top + (pitch - GAP) / 2 + 4, row.label, "end"))
        for index, (speed, length) in enumerate(zip(row.speeds, row.lengths, strict=True)):
            y = top + index * BAR
            figure = f"{speed:g} ({length:.2f}x)" if index == 0 else f"{speed:g}"
            shapes.append(bar(LABELS, y, length * unit, COLOURS[index]))
            shapes.append(text(LABELS + length * unit + 5, y + BAR - 2, figure, size=11))
    size = f'width="{WIDTH}" height="{TOP + len(rows) * pitch}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" fill="#1f2328">'
    return "\n".join([opening, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"])
