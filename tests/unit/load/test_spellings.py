import pytest

from tests.unit.load.files import POOL, SITES, kinds, loaded, members, problem

KINDS = {"manager-1": ["central-manager", "submit"], "execute-1": ["execute"]}


def test_kisos_first_format(tmp_path):
    (tmp_path / "big.conf").write_text("MEMORY = 9\n")
    experiment = loaded(f"""\
{SITES.replace("labels", "roles")}docker:
  roles: [execute]
condor:
  central-manager: {{roles: [manager]}}
  submit: {{roles: [submit]}}
  execute-1: {{roles: [execute], config-file: big.conf}}
""")
    assert kinds(experiment) == KINDS
    execute = members(experiment)["execute-1"]
    assert execute.entries[0].config_file.text == "MEMORY = 9\n"
    assert execute.entries[0].place.line == 15
    assert execute.options.software == {"docker"}
    assert [(notice.place.line, notice.fix[:28]) for notice in experiment.notices] == [
        (6, "rename it to `labels`"),
        (10, "move it under `software:`, a"),
        (12, "move it under `deployment:`,"),
        (12, "write a list, with items suc"),
        (15, "rename it to `config_file`"),
    ]


@pytest.mark.parametrize(
    ("today", "written"),
    [
        ("kind: central-manager", "kind: Central_Manager"),
        ("kind: central-manager", "kind: central manager"),
        ("kind: execute", "kind: execute-2"),
        ("kind: ssh", "kind: SSH"),
        ("labels: [execute]", "labels: execute"),
    ],
)
def test_a_loose_spelling_is_read_with_a_notice(today, written):
    experiment = loaded(POOL.replace(today, written))
    assert kinds(experiment) == KINDS
    assert len(experiment.notices) == 1


@pytest.mark.parametrize("label", ["no", "1", "1.10", "010", "null", "1:30", "2024-01-01"])
def test_a_label_is_the_text_that_was_typed(label):
    content = POOL.replace("[execute]", f"[{label}]", 1).replace("[execute]", f"['{label}']")
    assert loaded(content).members[1].node.labels[0] == label


def test_an_accent_matches_however_it_is_composed():
    content = POOL.replace("[execute]", "[cafe\u0301]", 1).replace("[execute]", "[caf\u00e9]")
    assert kinds(loaded(content))["cafe-1"] == ["execute"]


def test_either_name_of_the_section():
    assert kinds(loaded(POOL.replace("htcondor:", "htcondor_pool:"))) == KINDS


def test_sections_whose_lines_are_commented_out():
    entry = "    - kind: execute\n      labels: [execute]\n      config:\n      docker_volumes:\n"
    assert kinds(loaded(POOL + entry + "software:\n")) == KINDS


@pytest.mark.parametrize(
    ("content", "lines"),
    [
        (POOL + "  htcondor_pool: [{kind: personal, labels: [execute]}]\n", (15, 11)),
        (POOL + "condor: {personal: {roles: [execute]}}\n", (15, 11)),
        (POOL.replace("10.0.0.2", "10.0.0.2\n          roles: [x]"), (10, 8)),
    ],
    ids=["htcondor_pool", "condor", "roles"],
)
def test_two_spellings_together_are_refused(content, lines):
    found = problem(content)
    assert found.place.line == lines[0]
    assert f"line {lines[1]}" in found.message
