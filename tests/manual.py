"""The manual's code blocks, for the tests that run them."""

import re
import shlex
import sys
from pathlib import Path

CHECKOUT = Path(__file__).parents[1]
PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/**/*.md"))]

# As after activating the environment. Tests that need root already have it.
_SHELL = f'PATH={shlex.quote(str(Path(sys.executable).parent))}:$PATH; sudo() {{ "$@"; }}\n'


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (CHECKOUT / page).read_text(), re.DOTALL)


def lines(page, words):
    """Return the shell block that has `words`. A test installs nothing, and has its own folder."""
    [block] = [block for block in blocks(page, "sh") if words in block]
    return [line for line in block.splitlines() if not line.startswith(("pip install ", "cd "))]


def in_shell(line):
    return ["bash", "-eo", "pipefail", "-c", _SHELL + line]


def commands(page, words):
    """Return the arguments that run each of those lines in a shell."""
    return [in_shell(line) for line in lines(page, words)]


def steps(page):
    """Return a tutorial's blocks from its first numbered step on, as (file, language, text).

    `file` is the name under which the page says to save the block, or empty.
    """
    text = (CHECKOUT / page).read_text().partition("\n## 1. ")[2]
    return re.findall(r"(?:[Ss]ave\sthis\sas\s`([^`]+)`:\n\n)?```(\w+)\n(.*?)```", text, re.DOTALL)
