"""Small HTML tables for Jupyter. Every piece of text is escaped here, and nowhere else."""

from collections.abc import Iterable, Sequence
from html import escape

from fastai_fasttok.errors import printable

ROWS = 5
TOKENS = 24
_TOKEN_CHARACTERS = 40
_LEFT = ' style="text-align:left"'
_CHIP = ' style="white-space:pre;padding:0 3px;border-radius:3px;background:rgba(128,128,128,.18)"'


def settings_table(title: str, settings: Iterable[tuple[str, str]]) -> str:
    rows = [
        f"<th{_LEFT}>{_text(key)}</th><td{_LEFT}>{_text(value)}</td>" for key, value in settings
    ]
    return _table(title, rows)


def token_table(
    title: str, starts: Sequence[Sequence[str]], lengths: Sequence[int], total_rows: int
) -> str:
    """The first tokens of a corpus's first rows."""
    rows = [f"<th>row</th><th>length</th><th{_LEFT}>tokens</th>"]
    for row, (tokens, length) in enumerate(zip(starts, lengths, strict=True)):
        chips = " ".join(map(_chip, tokens[:TOKENS])) + (" …" if length > TOKENS else "")
        rows.append(f"<td>{row}</td><td>{length:,}</td><td{_LEFT}>{chips}</td>")
    if total_rows > len(starts):
        rows.append(f'<td colspan="3"{_LEFT}>and {total_rows - len(starts):,} more rows</td>')
    return _table(title, rows)


def _chip(token: str) -> str:
    cut = token if len(token) <= _TOKEN_CHARACTERS else token[:_TOKEN_CHARACTERS] + "…"
    return f"<code{_CHIP}>{_text(cut)}</code>"


def _text(text: str) -> str:
    return escape(printable(text))


def _table(title: str, rows: Iterable[str]) -> str:
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    # The classes stop Jupyter from typesetting text between two dollar signs.
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<strong>{_text(title)}</strong><table>{body}</table></div>"
    )
