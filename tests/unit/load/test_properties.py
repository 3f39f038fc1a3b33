import copy
import json
import re
from contextlib import nullcontext
from functools import reduce
from operator import getitem

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft7Validator

from kiso_htcondor.base.errors import InputError
from kiso_htcondor.commands.init import LAYOUTS, starter_file
from kiso_htcondor.load.document import located
from kiso_htcondor.load.report import Report
from kiso_htcondor.load.schema import file_schema, validate
from tests.unit.load.files import across, loaded, pool, site

EVERY_KEY = (
    pool(
        manager="version: lts, source: auto, pegasus: true, shared_dirs: [/a]",
        execute="gpus: auto, config: {A: 1}, docker_volumes: {a: '/a:/a'}",
    )
    + "software: {docker: {labels: [execute]}}"
)
EDGE = site(
    "chameleon-edge", "{labels: [manager, submit, execute], machine_name: a, container: {image: b}}"
)
SAMPLES = [yaml.safe_load(text) for text in (EVERY_KEY, across(EDGE), *map(starter_file, LAYOUTS))]
WRONG = [
    None,
    True,
    -1,
    1.5,
    "",
    "~nobody/\0",
    "x" * 5000,
    [],
    [None],
    [[1]],
    {},
    {"a": {"b": None}},
]


def paths(value, path=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*path, key)
            yield from paths(value[key], (*path, key))


@settings(max_examples=300)
@given(st.data())
def test_any_value_anywhere_is_read_or_refused_at_a_line(data):
    document = copy.deepcopy(data.draw(st.sampled_from(SAMPLES)))
    keys = sorted({path[-1] for s in SAMPLES for path in paths(s) if isinstance(path[-1], str)})
    for _ in range(data.draw(st.integers(1, 3))):
        *parents, key = data.draw(st.sampled_from(list(paths(document))))
        holder = reduce(getitem, parents, document)
        if isinstance(holder, dict) and data.draw(st.booleans()):
            key = data.draw(st.sampled_from(keys))
        holder[key] = copy.deepcopy(data.draw(st.sampled_from(WRONG)))
    try:
        usable = bool(loaded(yaml.safe_dump(document)).pools)
    except InputError as refusal:
        usable = all(problem.place.line and problem.fix for problem in refusal.problems)
    assert usable


@given(st.data())
def test_the_compiled_schema_misses_nothing(data):
    document = copy.deepcopy(data.draw(st.sampled_from(SAMPLES)))
    document["sites"].append(copy.deepcopy(document["sites"][-1]))
    *parents, key = data.draw(st.sampled_from(list(paths(document["sites"][-1]))))
    reduce(getitem, parents, document["sites"][-1])[key] = data.draw(st.sampled_from(WRONG))
    report = Report()
    validate(located(document, "file"), report, required=("sites", "deployment"))
    valid = Draft7Validator(file_schema()).is_valid(document)
    with nullcontext() if valid else pytest.raises(InputError):
        assert report.finish() == ()


@given(st.text(st.characters(min_codepoint=32, max_codepoint=126) | st.sampled_from("é計\n\t")))
def test_a_config_value_is_kept(text):
    content = pool(execute=f"config: {{A: {json.dumps(text)}}}")
    assert loaded(content).entries[2].config[0].value == text.rstrip("\n")


@st.composite
def layouts(draw):
    sites = []
    for number in range(draw(st.integers(1, 4))):
        kind = draw(st.sampled_from(["ssh", "chameleon", "chameleon-edge", "fabric", "vagrant"]))
        machines = []
        for index in range(draw(st.integers(1, 3))):
            labels = draw(st.sampled_from([["execute"], ["submit"], ["execute", "submit"]]))
            machine = {"labels": labels + ["manager"] * (number == index == 0)}
            if kind == "ssh":
                machine["address"] = f"10.{number}.0.{index}"
                if draw(st.integers(0, 3)):
                    machine["public_address"] = f"203.0.113.{number * 10 + index}"
            machines.append(json.dumps(machine))
        networks = "{kind: FABNetv4, site: UCSD}" if kind == "fabric" else None
        sites.append(site(kind, ", ".join(machines), networks=networks))
    return across(*sites)


@settings(max_examples=150)
@given(layouts())
def test_a_layout_is_refused_or_connects_everyone_with_no_spare_address(content):
    def network(member):  # the generator gives each testbed one credentials file
        return member.node.site if member.node.testbed == "ssh" else member.node.testbed

    try:
        experiment = loaded(content)
    except InputError as refusal:
        messages = [problem.message for problem in refusal.problems]
    else:
        messages = []
        assert experiment == loaded(content)
        for callee in experiment.members:
            callers = [m for m in experiment.members if callee.manages or m.executes]
            called_from_afar = (callee.manages or callee.submits) and any(
                network(caller) != network(callee) for caller in callers
            )
            assert bool(callee.public_reason) == called_from_afar
            if called_from_afar:
                assert callee.node.testbed != "vagrant"
                assert callee.node.testbed != "ssh" or callee.node.public_address
    assert all(re.search("[Vv]agrant|only the private|unknown label", text) for text in messages)
