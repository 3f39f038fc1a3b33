import json

import pytest
import yaml
from jsonschema import Draft7Validator

from kiso_htcondor.load import pool_schema
from kiso_htcondor.load.schema import SCHEMA_FILE, SITE_KINDS, definition, file_schema
from tests.unit.load.files import POOL, SITES, across, loaded, pool, problem, problems, site


def subschemas(schema):
    yield schema
    children = [*schema.get("properties", {}).values(), schema.get("items")]
    children += [schema.get("additionalProperties"), *(c["then"] for c in schema.get("allOf", ()))]
    for child in children:
        if isinstance(child, dict):
            yield from subschemas(child)


def test_the_bundled_schema_serves_an_editor():
    schema = json.loads(SCHEMA_FILE.read_text())
    Draft7Validator.check_schema(schema)
    assert Draft7Validator(schema).is_valid(yaml.safe_load(pool(manager="version: 25.0")))
    assert not Draft7Validator(schema).is_valid(yaml.safe_load(POOL.replace("address", "adress")))
    assert definition("site_kind")["enum"] == list(SITE_KINDS)


def test_every_key_has_a_description_and_valid_examples():
    for schema in subschemas(file_schema()):
        assert all(key["description"] for key in schema.get("properties", {}).values())
        assert all(map(Draft7Validator(schema).is_valid, schema.get("examples", ())))


def test_the_schema_has_only_keywords_that_have_a_message():
    # Another keyword, such as `pattern`, needs a case in `describe`.
    assert {keyword for schema in subschemas(file_schema()) for keyword in schema} == {
        *("$schema", "title", "description", "examples", "type", "enum", "allOf", "required"),
        *("properties", "additionalProperties", "items", "minItems", "minLength"),
        *("minimum", "maximum"),
    }


def test_the_pools_schema_stands_alone():
    assert "$ref" not in json.dumps(pool_schema())
    validator = Draft7Validator(pool_schema())
    assert validator.is_valid([{"kind": "execute", "labels": ["a"], "config": {"NUM_CPUS": 2}}])
    assert not validator.is_valid([{"kind": "execute"}])


def on_vagrant(machine, keys="", networks=None):
    machines = f"{{labels: [manager, submit, execute], {machine}}}"
    return across(site("vagrant", machines, keys, networks))


@pytest.mark.parametrize(
    ("content", "line", "said"),
    [
        (SITES, 1, "the file has no `deployment`"),
        (POOL.replace("deployment", "deployments"), 10, "did you mean `deployment`?"),
        (POOL.replace("htcondor", "condor"), 11, "rename 'condor' to `htcondor`"),
        (SITES + "deployment:\n  htcondor: []", 11, "`htcondor` is empty"),
        (SITES + "deployment:\n  htcondor:\n    kind: personal", 11, "start each item with `- `"),
        (SITES + "deployment:\n  htcondor: [personal]", 11, "this entry must be a mapping"),
        (POOL.replace("kind: execute", "kind: excute"), 14, "did you mean `execute`?"),
        (POOL.replace("kind: execute", "kind: worker"), 14, "did you mean `execute`?"),
        (POOL.replace("kind: execute, ", ""), 14, "this entry has no `kind`"),
        (POOL.replace("kind: ssh", "kind: aws"), 2, "not one of ssh, vagrant, chameleon"),
        (POOL.replace("address: 10.0.0.2", "host: 10.0.0.2"), 9, "did you mean `address`?"),
        (POOL.replace("[execute]", "[]", 1), 8, "`labels` is empty"),
        (POOL.replace("[execute]", "[{a: b}]", 1), 8, "an item of `labels` must be text"),
        (POOL.replace("[execute]", "execute, gpu", 1).replace("[execute]", "[ssh]"), 8, "several"),
        (POOL.replace("name: lab", "port: 70000"), 3, "at most 65535"),
        (POOL.replace("name: lab", "port: 022"), 3, "YAML reads `port: 022` as 18"),
        (pool(execute="configfile: a"), 14, "did you mean `config_file`?"),
        (pool(execute="colour: red"), 14, "the keys here are kind, labels"),
        (pool(execute="gpus: 2"), 14, "`gpus` is 2, which is not one of auto, false"),
        (pool(execute="gpus: 'false'"), 14, "remove the quotes"),
        (pool(execute="pegasus: 'yes'"), 14, "must be true or false"),
        (pool(execute="config: {A: [1]}"), 14, "`A` must be text, but is a list"),
        (pool(execute="config: A = 1"), 14, "`config: {NUM_CPUS: 4}`"),
        (on_vagrant("number: '3'"), 2, "without quotes"),
        (on_vagrant("number: 1.5"), 2, "must be a whole number, but is 1.5"),
        (on_vagrant("number: -1"), 2, "at least 0"),
        (on_vagrant("numbr: 3"), 2, "did you mean `number`?"),
        (on_vagrant("", "number: 3"), 2, "indent it as a key of a machine"),
        (pool(execute="config: {DAEMON_LIST: MASTER, STARTD}"), 14, "a comma ends a value"),
        (on_vagrant("count: 3"), 2, "counted with `number`"),
        (on_vagrant("flavour: smal"), 2, "did you mean `small`?"),
        (on_vagrant("", networks="{cidr: 172.16.420.0/24}"), 2, "not an address range"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_one_slip_gives_one_problem_in_plain_words(content, line, said):
    found = problem(content)
    assert found.place.line == line
    assert said in str(found)


def test_a_misspelled_section_is_noticed():
    (notice,) = loaded(POOL + "sofware: {docker: {labels: [execute]}}\n").notices
    assert notice.fix == "did you mean `software`?"


def test_a_key_that_slipped_out_of_its_entry_is_noticed():
    (notice,) = loaded(POOL + "  version: lts\n").notices
    assert (notice.place.line, notice.message) == (15, "`version` has no effect here")


def test_a_bad_machine_is_found_among_good_ones_like_it():
    machines = "".join(
        f"        - {{labels: [execute], address: 10.0.1.{n}, port: {port}}}\n"
        for n, port in enumerate([1, 0, 2, 0, "true"])
    )
    found = problems(POOL.replace("deployment", machines + "deployment"))
    assert [item.place.line for item in found] == [11, 13, 14]


def test_problems_of_every_layer_come_together():
    content = pool(manager="colour: red, config_file: absent.conf", execute="version: 24.10")
    content = content.replace("10.0.0.2", "10.0.0.256").replace("labels: [submit]", "labels: [sub]")
    content += "    - {kind: personal, labels: [execute]}\nname: a\nname: b\n"
    assert [(item.place.line, item.message[:14]) for item in problems(content)] == [
        (9, "`address` is '"),
        (12, "config_file 'a"),
        (12, "unknown key 'c"),
        (13, "unknown label "),
        (14, "version '24.10"),
        (15, "execute-1 is a"),
        (17, "duplicate key "),
    ]
