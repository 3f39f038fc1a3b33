"""The manual against the product. Live tests run the commands that need a pool."""

import re
import subprocess
from pathlib import Path
from typing import get_args

import pytest
import yaml

from kiso_htcondor.base.codes import Code
from kiso_htcondor.bundled import ROLES
from kiso_htcondor.cli import main
from kiso_htcondor.load import load
from tests.manual import CHECKOUT, PAGES, blocks, commands, in_shell, steps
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


def test_troubleshooting_explains_each_finding_code_once():
    page = (CHECKOUT / "docs/guides/troubleshooting.md").read_text()
    cells = re.findall(r"^\| (.*?) \|", page.partition("## Finding codes")[2], re.MULTILINE)
    assert sorted(re.findall(r"`(\w+)`", "".join(cells))) == sorted(set(get_args(Code)))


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


TESTBED_STEPS = steps("docs/guides/tutorial-testbed.md")
FABRIC, CHAMELEON = (text for file, _, text in TESTBED_STEPS if file)
each_testbed = pytest.mark.parametrize("text", [FABRIC, CHAMELEON], ids=["fabric", "chameleon"])


@each_testbed
def test_the_testbed_tutorials_files_pass_check(text, tmp_path):
    (tmp_path / "experiment.yml").write_text(text)
    check, shown, *_ = (block for file, _, block in TESTBED_STEPS if not file)
    result = subprocess.run(in_shell(check), cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, shown, "")


@pytest.mark.kiso
@each_testbed
def test_kiso_accepts_the_testbed_tutorials_files(text):
    validate_config = pytest.importorskip("kiso.task").validate_config
    assert validate_config(lambda config, wd: config.name)(yaml.safe_load(text)) == "primes"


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
