"""The manual names only pages, commands and flags that exist, and leaves no command out."""

import re
from pathlib import Path

import pytest

from kiso_htcondor.cli import main

CHECKOUT = Path(__file__).parents[2]
PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]


def flags(command):
    return {flag for parameter in main.commands[command].params for flag in parameter.opts}


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_commands_exist(page):
    text = page.read_text()
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"
    pattern = r"(?:^|`|sudo |\| )kiso-htcondor ([a-z][a-z-]+)((?: (?!-- )[^\s`]+)*)"
    for command, words in re.findall(pattern, text, re.MULTILINE):
        assert set(re.findall(r"--[\w-]+", words)) <= flags(command)


def test_every_page_command_and_flag_is_listed():
    readme, manual = PAGES[0].read_text(), "".join(page.read_text() for page in PAGES)
    assert not [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme]
    table = (CHECKOUT / "docs/commands.md").read_text()
    assert not [command for command in main.commands if f"| `{command}" not in table]
    options = {flag for command in main.commands for flag in flags(command) if flag[0] == "-"}
    assert not [flag for flag in options if flag not in manual]
