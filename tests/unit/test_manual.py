"""The manual against the product. Live tests run the commands that need a pool."""

import re
import subprocess
from pathlib import Path

import pytest
import yaml

from kiso_htcondor.bundled import ROLES
from kiso_htcondor.cli import main
from kiso_htcondor.load import load
from tests.manual import CHECKOUT, PAGES, blocks, commands
from tests.unit.load.files import POOL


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
    docs, manual = CHECKOUT / "docs", "".join(page.read_text() for page in PAGES)
    index = (docs / "README.md").read_text()
    assert not [page for page in docs.glob("*/*.md") if f"({page.relative_to(docs)})" not in index]
    table = (CHECKOUT / "docs/reference/commands.md").read_text()
    assert not [command for command in main.commands if f"| `{command}" not in table]
    options = {flag for command in main.commands for flag in flags(command) if flag[0] == "-"}
    assert not [flag for flag in options if flag not in manual]


def output(command, folder):
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout


def test_the_completion_line_sets_completion_up(tmp_path):
    [[*shell, script]] = commands("docs/reference/commands.md", "COMPLETE")
    assert "_completion" in output([*shell, f"{script}; complete -p kiso-htcondor"], tmp_path)


def test_the_roles_line_prints_their_folder(tmp_path):
    [command] = commands("docs/reference/roles.md", "import ROLES")
    assert Path(output(command, tmp_path).strip()) == ROLES


def test_the_testbeds_page_plans_its_example():
    plan, *_ = commands("docs/guides/testbeds.md", "kiso-htcondor plan")
    assert "yes: " in output(plan, CHECKOUT / "examples/fabric-chameleon")


@pytest.mark.parametrize(
    "excerpt",
    [block for page in PAGES for block in blocks(page, "yaml") if "- kind: central" in block],
    ids=lambda _: "",
)
def test_an_excerpt_of_a_file_is_valid_in_a_whole_one(excerpt, tmp_path):
    document, part = yaml.safe_load(POOL), yaml.safe_load(excerpt)
    entries = part if isinstance(part, list) else part.pop("deployment")["htcondor"]
    document["deployment"]["htcondor"][: len(entries)] = entries
    (tmp_path / "experiment.yml").write_text(
        yaml.safe_dump(document | (part if isinstance(part, dict) else {}))
    )
    experiment = load(tmp_path / "experiment.yml")
    assert (len(experiment.pools), experiment.notices) == (1, ())
