"""`pool`, `flock_to` and `join`."""

import pytest

from kiso_htcondor.base.errors import InputError
from kiso_htcondor.inventory.existing import nodes_called
from kiso_htcondor.load import choose
from kiso_htcondor.model.experiment import ManagedPool
from tests.unit.load.files import loaded, problem, problems, public, site

JOIN = "join: {manager: cm.example.org, token_file: t}"


def file(*entries, kind="chameleon"):
    """Machines a to d are at one site, and x and y at another. Entries begin on line 6."""
    near, far = (", ".join(f"{{labels: [{name}]}}" for name in names) for names in ("abcd", "xy"))
    sites = site(kind, near) + site("chameleon", far, "rc_file: far.sh")
    return f"sites:\n{sites}deployment:\n  htcondor:\n" + "".join(f"  - {{{e}}}\n" for e in entries)


def pool(name, head, worker, keys="", of_execute=""):
    named = f"pool: {name}, " if name else ""
    return (
        f"{named}kind: central-manager, labels: [{head}], {keys}",
        f"{named}kind: submit, labels: [{head}]",
        f"{named}kind: execute, labels: [{worker}], {of_execute}",
    )


def shape(experiment):
    return {p.name: [member.name for member in p.members] for p in experiment.pools}


def test_each_name_is_a_pool_with_its_own_keys():
    experiment = loaded(file(*pool("n", "a", "b", "version: '24.0'"), *pool("s", "x", "y")))
    assert shape(experiment) == {"n": ["a-1", "b-1"], "s": ["x-1", "y-1"]}
    assert [m.options.version for m in experiment.members] == ["24.0", "24.0", None, None]
    assert public(experiment) == []
    assert shape(choose(experiment, "s")) == {"s": ["x-1", "y-1"]}
    assert [node.name for node in nodes_called("chameleon", choose(experiment, "s"))] == [
        "x-1",
        "y-1",
    ]
    with pytest.raises(InputError, match="no node of the pool s is called a"):
        nodes_called("a", choose(experiment, "s"))
    with pytest.raises(InputError, match="Name one of n, s"):
        choose(experiment, "west")


@pytest.mark.parametrize("written", ["[s]", "s", "[' s', s]"])
def test_a_link_across_networks_needs_two_public_addresses(written):
    experiment = loaded(file(*pool("n", "a", "b", f"flock_to: {written}"), *pool("s", "x", "y")))
    north, south = experiment.pools
    assert (north.flock_to, south.flock_to, south.is_linked) == (["s"], [], True)
    assert public(experiment) == ["a-1", "x-1"]


def test_a_link_within_one_network_needs_none():
    assert public(loaded(file(*pool("n", "a", "b", "flock_to: [s]"), *pool("s", "c", "d")))) == []


def test_a_pool_may_only_lend_or_only_borrow():
    north, south = pool("n", "a", "b", "flock_to: [s]"), pool("s", "c", "d")
    assert shape(loaded(file(*north[:2], *south[::2]))) == {"n": ["a-1"], "s": ["c-1", "d-1"]}


def test_entries_that_join_are_a_pool_beside_the_files_own():
    experiment = loaded(file(*pool("", "a", "b"), f"kind: execute, labels: [x, y], {JOIN}"))
    own, joined = experiment.pools
    assert (type(own), joined.name, joined.external.address) == (
        *(ManagedPool, "cm.example.org", "cm.example.org:9618"),
    )
    assert experiment.token_files == {experiment.path.with_name("t")}
    assert public(experiment) == []


def test_a_submit_node_that_joins_needs_an_address_unless_the_manager_is_near():
    entries = f"kind: execute, labels: [b], {JOIN}", "kind: submit, labels: [a]"
    assert public(loaded(file(*entries))) == ["a-1"]
    assert public(loaded(file(*entries).replace("cm.example.org", "10.0.0.9"))) == []


@pytest.mark.parametrize(
    ("written", "address"),
    [("cm:9620", "cm:9620"), ("'[fd00::1]:1'", "[fd00::1]:1"), ("'fd00::1'", "[fd00::1]:9618")],
)
def test_a_managers_address(written, address):
    entry = f"kind: execute, labels: [a], join: {{manager: {written}, token_file: t}}"
    assert loaded(file(entry)).pools[0].external.address == address


SOUTH = pool("south", "c", "d")
ELSEWHERE = "flock_to: [{manager: cm.example.org, token_file: t}]"


@pytest.mark.parametrize(
    ("entries", "line", "words"),
    [
        ((*pool("n", "a", "b", "flock_to: [suoth]"), *SOUTH), 6, "did you mean 'south'"),
        (pool("n", "a", "b", "flock_to: [n]"), 6, "cannot flock to itself"),
        (pool("n", "a", "b", "flock_to: [{manager: cm}]"), 6, "has no `token_file`"),
        (pool("n", "a", "b", f"flock_to: [{', '.join('abcdefghijklmnopq')}]"), 6, "limit of 16"),
        ((*pool("n", "a", "b", of_execute="flock_to: [south]"), *SOUTH), 8, "on an execute entry"),
        ((*pool("n", "a", "b", "flock_to: [x-1]"), "kind: personal, labels: [x]"), 6, "personal"),
        ((*pool("n", "a", "c"), *SOUTH), 10, "cannot be in two pools"),
        ((*pool("n", "a", "b")[:2], *SOUTH), 6, "the pool 'n' has no execute node"),
        (("kind: personal, labels: [a], pool: p",), 6, "a pool of its own"),
        ((f"kind: execute, labels: [a], pool: 'a b', {JOIN}",), 6, "cannot name a pool"),
        ((f"kind: personal, labels: [a], {JOIN}",), 6, "cannot join another"),
        (pool("n", "a", "b", of_execute=JOIN), 6, "cannot have a central manager"),
        ((f"kind: execute, labels: [a], autoscale: {{}}, {JOIN}",), 6, "remove `autoscale`"),
        (("kind: execute, labels: [a], join: {manager: 'a b', token_file: t}",), 6, "HOST:PORT"),
        (("kind: execute, labels: [a], join: {manager: '$(X)', token_file: t}",), 6, "HOST:PORT"),
        (
            (
                *pool("n", "a", "b", "flock_to: [s], config: {UID_DOMAIN: lab}"),
                *pool("s", "c", "d", "config: {UID_DOMAIN: lab}"),
            ),
            6,
            "both have this UID_DOMAIN",
        ),
    ],
)
def test_a_mistake_is_named_at_its_line(entries, line, words):
    assert (line, True) in [(p.place.line, words in str(p)) for p in problems(file(*entries))]


def test_a_token_in_place_of_its_file_is_not_shown():
    entry = "kind: execute, labels: [a], join: {manager: cm, token_file: eyJsecret.a.b}"
    assert "secret" not in str(problem(file(entry)))


def test_a_vagrant_submit_node_cannot_flock_to_the_outside():
    found = problem(file(*pool("n", "a", "b", ELSEWHERE), kind="vagrant"))
    assert "has no public address" in found.message


@pytest.mark.parametrize(
    "key", ["shared_dirs: [/data]", "docker_volumes: {d: '/a:/b'}", "docker_for_jobs: true"]
)
def test_visitors_get_no_right_unless_the_host_opts_in(key):
    north = pool("n", "a", "b", f"flock_to: [s], {key}")
    assert "trust_visitors: true" in problem(file(*north, *pool("s", "c", "d", key))).fix
    assert (
        len(loaded(file(*north, *pool("s", "c", "d", f"{key}, trust_visitors: true"))).pools) == 2
    )


def test_execute_nodes_that_join_need_the_same_opt_in():
    entry = f"kind: execute, labels: [a], docker_for_jobs: true, {JOIN}"
    assert "trust_visitors: true" in problem(file(entry)).fix
