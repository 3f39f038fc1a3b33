"""`init`: write one of the commented files in `layouts/`."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from kiso_htcondor.base.errors import InputError, Place, Problem
from kiso_htcondor.base.result import Result

LAYOUTS = ("personal", "distributed", "ssh", "multi-testbed")
_FOLDER = Path(__file__).parent.with_name("layouts")


def starter_file(layout: str) -> str:
    from kiso_htcondor.load.schema import SCHEMA_FILE  # --help needs only the layouts

    body = (_FOLDER / f"{layout}.yml").read_text(encoding="utf-8")
    return f"# yaml-language-server: $schema={SCHEMA_FILE.as_uri()}\n{body}"


@dataclass(frozen=True)
class NewFile(Result):
    file: Path

    @property
    def summary(self) -> str:
        return f"Wrote {self.file}. Edit it, then run `kiso-htcondor up`."


def init(file: Path, layout: str) -> NewFile:
    if layout not in LAYOUTS:
        fix = f"Choose one of {', '.join(LAYOUTS)}."
        raise InputError([Problem(Place("layout"), f"there is no layout {layout!r}", fix)])
    try:
        with file.open("x", encoding="utf-8") as stream:
            stream.write(starter_file(layout))
    except OSError as error:
        message = f"cannot write a new file: {error.strerror}"
        raise InputError([Problem(Place(str(file)), message, "Name another file.")]) from error
    return NewFile(file)
