"""Finding the one Python that every command uses on a node."""

from __future__ import annotations

import shlex
from functools import cache
from importlib.metadata import version

OUR_LEAST_PYTHON = (3, 7)
# By release of ansible-core, up to 2.22. A test compares it with the one that is installed.
_LEAST_PYTHON_SINCE = {(2, 18): (3, 8), (2, 20): (3, 9)}


def find_python_function(least: tuple[int, int] | None = None) -> str:
    """Define `find_python`, which prints the real path of a Python, by default one for Ansible.

    `python3` is a link, and on Enterprise Linux 8 installing HTCondor turns it to 3.6.
    """
    # Debian's python3-minimal has the interpreter, but no json.
    check = (
        f"import os, sys; usable = sys.version_info >= {least or least_python()}"
        ' and os.path.isdir(os.path.dirname(os.__file__) + "/json");'
        " print(os.path.realpath(sys.executable)) if usable else sys.exit(1)"
    )
    return f"""find_python() {{
  for python in /usr/bin/python3 /usr/bin/python3.?? /usr/bin/python3.? /usr/local/bin/python3; do
    "$python" -ISc {shlex.quote(check)} 2>/dev/null && return
  done
  return 1
}}
"""


@cache
def least_python() -> tuple[int, int]:
    """The oldest Python on which the installed ansible-core runs modules.

    Importing Ansible to ask would slow every `status`.
    """
    release = tuple(map(int, version("ansible-core").split(".")[:2]))
    raised = (python for since, python in _LEAST_PYTHON_SINCE.items() if release >= since)
    return max(raised, default=OUR_LEAST_PYTHON)
