"""Text and tables for a notebook."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from html import escape

# Notebooks would typeset what stands between two dollar signs.
_NO_MATHEMATICS = 'class="tex2jax_ignore mathjax_ignore"'


def html_text(text: str) -> str:
    return f'<pre style="white-space: pre-wrap">{escape(text)}</pre>' if text else ""


def html_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    head = f"<thead>{_row('th', headings)}</thead>" if headings else ""
    body = "".join(_row("td", row) for row in rows)
    return f"<table {_NO_MATHEMATICS}>{head}<tbody>{body}</tbody></table>"


def _row(tag: str, cells: Sequence[object]) -> str:
    texts = ("" if cell is None else escape(str(cell)) for cell in cells)
    row = "".join(f'<{tag} style="text-align: left">{text}</{tag}>' for text in texts)
    return f"<tr>{row}</tr>"
