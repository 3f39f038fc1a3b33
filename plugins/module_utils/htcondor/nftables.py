"""Tables of nftables that are wholly ours."""

from __future__ import annotations

from pathlib import Path

from .changes import Changes
from .commands import ask, run


def listing(table: str) -> str:
    return ask("nft", f"list table {table}")


def load(changes: Changes, table: str, script: str, file: Path | None = None) -> None:
    """Replace the table by a script, or the file that has it. Only a difference is a change."""
    before = listing(table)
    if changes.check_mode:
        # nft rewords rules, so it is given them in a network of its own that ends with it.
        trial = f"nft -f - && nft list table {table}"
        after = ask("unshare", "--net", "sh", "-c", trial, stdin=f"{script}\n")
    else:
        run("nft", *(["-f", str(file)] if file else [script]))
        after = listing(table)
    if after != before or not before:
        changes.announce(f"load the table {table}")


def delete(changes: Changes, table: str) -> None:
    if listing(table):
        changes.run("nft", f"delete table {table}")
