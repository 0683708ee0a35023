"""Small tables for terminals and Jupyter. All text is escaped here, and nowhere else."""

import math
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any, NamedTuple

from fastai_fasttok.errors import printable

_FIRST_ROWS = 5
_FIRST_TOKENS = 24
_TOKEN_CHARACTERS = 40
_LEFT = ' style="text-align:left"'
_RIGHT = ' style="text-align:right"'
_CHIP = (
    ' style="white-space:pre-wrap;padding:0 3px;border-radius:3px;background:rgba(128,128,128,.18)"'
)
# Longer cells of a terminal's table stick out, rather than widen their whole column.
_WIDEST_COLUMN = 30


class Verbatim(str):
    """A cell that holds the user's text. HTML shows it as code, with all its spaces."""


# A float is shown as a percentage. A list's items are shown side by side.
Cell = str | int | float | list[str]


class Table(NamedTuple):
    header: Sequence[Cell]
    rows: Sequence[Sequence[Cell]]


def first_rows(corpus: Any) -> Table:
    """The first tokens of a corpus's first rows."""
    rows: list[list[Cell]] = []
    for row in range(min(len(corpus), _FIRST_ROWS)):
        tokens = [_shortened(corpus.lazy_itos[i]) for i in corpus[row][:_FIRST_TOKENS]]
        rows.append([row, len(corpus[row]), tokens + ["…"] * (len(corpus[row]) > _FIRST_TOKENS)])
    return Table(["row", "length", "tokens"], rows)


def _shortened(token: str) -> str:
    return Verbatim(token[:_TOKEN_CHARACTERS] + "…" * (len(token) > _TOKEN_CHARACTERS))


def as_text(tables: Iterable[Table]) -> str:
    return "\n\n".join(map(_aligned, tables))


def as_html(tables: Iterable[Table], title: str = "") -> str:
    # The classes stop Jupyter from typesetting text between two dollar signs.
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<strong>{_html_cell(title)}</strong>{''.join(map(_html_table, tables))}</div>"
    )


def _html_table(table: Table) -> str:
    styles = [_RIGHT if is_numeric else _LEFT for is_numeric in _numeric_columns(table)]

    def row(tag: str, cells: Sequence[Cell]) -> str:
        styled = zip(map(_html_cell, cells), styles, strict=False)
        return "".join(f"<{tag}{style}>{cell}</{tag}>" for cell, style in styled)

    rows = [row("th", table.header), *(row("td", cells) for cells in table.rows)]
    return f"<table>{''.join(f'<tr>{each}</tr>' for each in rows if each)}</table>"


def _html_cell(cell: Cell) -> str:
    if isinstance(cell, list):
        return " ".join(map(_html_cell, cell))
    shown = escape(_format(cell))
    return f"<code{_CHIP}>{shown}</code>" if isinstance(cell, Verbatim) and cell else shown


def coverage_chart(by_size: Mapping[int, float], size: int, share: float) -> str:
    """An SVG chart of coverage against vocabulary size, with a dot at `size` and `share`."""
    if not by_size:
        return ""
    decades = max(math.ceil(math.log10(max(*by_size, size))), 1)

    def x(size: float) -> float:
        return round(48 + 400 * math.log10(max(size, 1)) / decades, 1)

    def y(share: float) -> float:
        return round(170 - 140 * share, 1)

    def label(x: float, y: float, text: str, anchor: str = "middle") -> str:
        return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{text}</text>'

    title = "coverage by the most common tokens (line) and by your vocabulary (dot)"
    marks = [label(48, 14, title, "start")]
    grid = []
    for level in (0, 0.25, 0.5, 0.75, 1):
        grid.append(f"M48 {y(level)}H448")
        marks.append(label(42, y(level) + 4, f"{level:.0%}", "end"))
    for decade in range(decades + 1):
        grid.append(f"M{x(10**decade)} 30V170")
        marks.append(label(x(10**decade), 186, f"{10**decade:,}"))
    points = " ".join(f"{x(size)},{y(share)}" for size, share in by_size.items())
    return (
        '<svg xmlns="http://www.w3.org/2000/svg" role="img" width="490" height="210" '
        'font-size="11" font-family="sans-serif" fill="currentColor">'
        f'<path d="{"".join(grid)}" stroke="gray" stroke-opacity=".3"/>'
        f'<polyline points="{points}" fill="none" stroke="#1f77b4" stroke-width="2"/>'
        f'<circle cx="{x(size)}" cy="{y(share)}" r="4" fill="#e6550d"/>'
        f"{''.join(marks)}{label(248, 204, 'vocabulary size (max_vocab)')}</svg>"
    )


def _aligned(table: Table) -> str:
    rows = [list(map(_format, row)) for row in (table.header, *table.rows) if row]
    columns = zip(*rows, strict=True)
    widths = [min(max(map(_width, column)), _WIDEST_COLUMN) for column in columns]
    sides, lines = _numeric_columns(table), []
    for row in rows:
        gaps = (" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True))
        cells = zip(row, gaps, sides, strict=True)
        lines.append("  ".join(gap + c if right else c + gap for c, gap, right in cells).rstrip())
    return "\n".join(lines)


def _numeric_columns(table: Table) -> list[bool]:
    columns = zip(*filter(None, [table.header, *table.rows]), strict=True)
    return [any(isinstance(cell, int | float) for cell in column) for column in columns]


def _format(cell: Cell) -> str:
    if isinstance(cell, float):
        # Rounded down, so that 100% is shown only when nothing is missing.
        return f"{math.floor(cell * 1000 + 1e-9) / 10}%"
    if isinstance(cell, int):
        return f"{cell:,}"
    if isinstance(cell, list):
        return _format(" ".join(cell))
    if all(unicodedata.category(character) == "Mn" for character in cell):
        return ascii(cell)[1:-1]  # a combining character alone would be invisible
    return f'"{printable(cell)}"' if cell != cell.strip(" ") else printable(cell)


def _width(text: str) -> int:
    """How many columns of a terminal the text takes up."""
    wide = sum(unicodedata.east_asian_width(character) in "WF" for character in text)
    return len(text) + wide - sum(unicodedata.category(character) == "Mn" for character in text)
