"""Rewrites the key tables of docs/reference/file.md. Run it after changing the schema."""

import re
from collections import defaultdict
from pathlib import Path

from kiso_htcondor.load.schema import definition, file_schema

PAGE = Path(__file__).resolve().parent.parent / "docs/reference/file.md"
TABLE = re.compile(r"(<!-- keys: ([\w ]+) -->\n)(?:\|.*\n)*")


def described(name: str) -> list[tuple[str, str]]:
    schema = file_schema() if name == "file" else definition(name)
    required = schema.get("required", ())
    return [
        (f"`{key}`" + (" (required)" if key in required else ""), value["description"])
        for key, value in schema["properties"].items()
    ]


def site_rows(names: list[str]) -> list[tuple[str, ...]]:
    """A key that a site shares with its machines gets one row."""
    of_every_site = {meaning for _, meaning in described("site")}
    places = defaultdict(list)
    for name in names:
        for key, meaning in described(name):
            if meaning not in of_every_site:
                places[key, meaning].append(name.rpartition("_")[2])
    return [(key, ", ".join(where), meaning) for (key, meaning), where in places.items()]


def table(names: list[str]) -> str:
    rows: list[tuple[str, ...]]
    if len(names) == 1:
        rows = [("Key", "Meaning"), *described(names[0])]
    else:
        rows = [("Key", "Set on", "Meaning"), *site_rows(names)]
    rows.insert(1, ("---",) * len(rows[0]))
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def with_fresh_tables(page: str) -> str:
    return TABLE.sub(lambda marked: marked[1] + table(marked[2].split()), page)


if __name__ == "__main__":
    PAGE.write_text(with_fresh_tables(PAGE.read_text("utf-8")), "utf-8")
