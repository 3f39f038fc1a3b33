"""Compiling an environment's modules, once for all nodes.

Jobs cannot write to an environment, so without this each would compile all that it imports.
"""

from __future__ import annotations

import json
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from kiso_htcondor.on_node.files import digest_of
from kiso_htcondor.on_node.prefix import Prefix
from kiso_htcondor.on_node.wheels import wheel_members

_MODULE = re.compile(r"lib/python[\d.]+/(?!.*\btests?/).*\.py")
_MOST_COMPILERS = 16
# For the environment's own Python. It goes from archive to archive, as small files are slow.
# A .pyc with flags of 3 is checked by its source's hash, and so holds on any node.
_COMPILER = """
import functools, importlib.util as util, json, marshal, sys, zipfile
opened, size = functools.lru_cache(None)(zipfile.ZipFile), 0
with zipfile.ZipFile(sys.argv[1], "w") as archive:
    for name, wheel, member in json.load(sys.stdin):
        try:
            source = opened(wheel).read(member) if wheel else open(member, "rb").read()
            code = compile(source, name, "exec", dont_inherit=True)
        except Exception:
            continue
        pyc = util.MAGIC_NUMBER + bytes([3, 0, 0, 0]) + util.source_hash(source)
        pyc += marshal.dumps(code)
        entry = zipfile.ZipInfo("bytecode.data/data/" + util.cache_from_source(name))
        archive.writestr(entry, pyc, zipfile.ZIP_DEFLATED, 1)
        size += len(pyc)
print(size)
"""


def compile_modules(
    prefix: Prefix, wheels: list[Path], packages: Path
) -> list[tuple[dict[str, Any], int]]:
    """Those of the draft and of the wheels go into `packages`, as wheels of their own.

    Return each as a manifest lists it, with the size of what it holds.
    """
    tree = Path(prefix.draft)
    if not (tree / "bin/python").exists():
        return []
    found = {str(path.relative_to(tree)): ("", str(path)) for path in tree.glob("lib/**/*.py")}
    for wheel in wheels:
        found.update((name, (str(wheel), member)) for name, member in wheel_members(wheel, prefix))
    modules = [(name, *found[name]) for name in sorted(found) if _MODULE.fullmatch(name)]
    count = min(os.cpu_count() or 1, _MOST_COMPILERS, len(modules))

    def compiled(share: int) -> tuple[dict[str, Any], int] | None:
        archive = tree.with_name(f"bytecode-{share}")
        command = [f"{tree}/bin/python", "-IS", "-W", "ignore", "-c", _COMPILER, str(archive)]
        given = json.dumps(modules[share::count]).encode()
        done = subprocess.run(command, input=given, capture_output=True, check=False)
        if done.returncode:  # as with a Python before 3.7, whose jobs are only slower
            return None
        listed = {"name": "compiled modules", "kind": "wheel", "size": archive.stat().st_size}
        digest = digest_of(archive)
        archive.rename(packages / digest)
        return {**listed, "sha256": digest}, int(done.stdout)

    with ThreadPoolExecutor(_MOST_COMPILERS) as threads:
        return list(filter(None, threads.map(compiled, range(count))))
