"""`é` is one character or two. A Mac finds a file under either, and a node only under its own.

So a file goes to the pool under the form in which the job's own files spell its name.
"""

from __future__ import annotations

import contextlib
import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

from kiso_htcondor.runs.project.folder import Folder

# Word by word, since a macro or a variable may hold the rest of a name.
_WORD = re.compile(r"[A-Za-z\x80-\U0010ffff]+")
_SUBMIT_SUFFIXES = (".sub", ".submit", ".condor", ".dag")
_MOST_FILES, _MOST_BYTES = 2000, 1 << 20


def spell_as_written(folder: Folder, job: str, arguments: Sequence[str]) -> str:
    """Rename the folder's inputs, and return the name that the job's own file then has."""
    unspelled = {
        _composed(word)
        for name in folder.inputs
        for word in _words(name)
        if _composed(word) != unicodedata.normalize("NFD", word)
    }
    if not unspelled:
        return job
    if job not in folder.inputs:
        job = next((own for own in folder.inputs if _composed(own) == _composed(job)), job)
    spellings = {}
    for word in chain.from_iterable(map(_words, chain(arguments, _lines(folder, job)))):
        if _composed(word) in unspelled:
            unspelled.remove(_composed(word))
            spellings[_composed(word)] = word
            if not unspelled:
                break
    names = {"": ""}
    for name in sorted(folder.inputs):
        parent, _, last = name.rpartition("/")
        spelled = _WORD.sub(lambda word: spellings.get(_composed(word[0]), word[0]), last)
        # Linux can hold a file of each form.
        is_taken = os.path.join(parent, spelled) in folder.inputs  # noqa: PTH118
        names[name] = os.path.join(names[parent], last if is_taken else spelled)  # noqa: PTH118
    _rename(folder, names)
    return names.get(job, job)


def _rename(folder: Folder, names: dict[str, str]) -> None:
    by_form = {_composed(old): new for old, new in names.items()} | names
    inputs = {names[name]: given for name, given in folder.inputs.items()}
    for name, given in folder.inputs.items():
        if given.kind == "link" and (target := by_form.get(folder.target_of(name))):
            relative = os.path.relpath(f"/{target}", os.path.dirname(f"/{names[name]}"))  # noqa: PTH120
            inputs[names[name]] = replace(given, target=relative)
    folder.inputs = inputs
    folder.on_disk = {new: old for old, new in names.items() if new != old}


def _lines(folder: Folder, job: str) -> Iterator[str]:
    """Of the text files, those that HTCondor reads first."""
    files = [n for n, i in folder.inputs.items() if i.kind == "file" and i.size <= _MOST_BYTES]
    files.sort(key=lambda name: (not name.endswith(_SUBMIT_SUFFIXES), name.count("/"), name))
    for name in [job, *files[:_MOST_FILES]]:
        with contextlib.suppress(OSError, UnicodeDecodeError):
            lines = folder.source(name).read_text(encoding="utf-8").split("\n")
            yield from (line for line in lines if not line.lstrip().startswith("#"))


def _words(text: str) -> list[str]:
    return [] if text.isascii() else _WORD.findall(text)


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)
