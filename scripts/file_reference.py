"""Rewrites the key tables of docs/reference/file.md. Run it after changing the schema."""

import re
from pathlib import Path

from kiso_htcondor.load.schema import definition, file_schema

PAGE = Path(__file__).resolve().parent.parent / "docs/reference/file.md"
TABLE = re.compile(r"(<!-- keys: (\w+) -->\n)(?:\|.*\n)*")


def table(name: str) -> str:
    schema = file_schema() if name == "file" else definition(name)
    rows = ["| Key | Meaning |", "| --- | --- |"]
    for key, described in schema["properties"].items():
        required = " (required)" if key in schema.get("required", ()) else ""
        rows.append(f"| `{key}`{required} | {described['description']} |")
    return "\n".join(rows) + "\n"


def with_fresh_tables(page: str) -> str:
    return TABLE.sub(lambda marked: marked[1] + table(marked[2]), page)


if __name__ == "__main__":
    PAGE.write_text(with_fresh_tables(PAGE.read_text("utf-8")), "utf-8")
