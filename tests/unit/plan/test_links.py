"""Planning pools that flock, join, or take guests."""

from dataclasses import replace

import jwt
import pytest
import yaml

from kiso_htcondor.base.errors import InputError
from kiso_htcondor.load import load
from kiso_htcondor.model.steps import Step
from kiso_htcondor.observe import Observation, Shortcut
from kiso_htcondor.plan.digests import file_digest
from kiso_htcondor.plan.disruption import Action
from kiso_htcondor.plan.flocking import RemotePools, ending_links
from kiso_htcondor.plan.hosting import opened_to_guests
from kiso_htcondor.plan.undo import revoke
from kiso_htcondor.plan.wanted import Invitation, Policy
from kiso_htcondor.pool import Snapshot
from kiso_htcondor.reconcile.admission import read_tokens
from kiso_htcondor.reconcile.situation import Situation
from kiso_htcondor.sites.base import PublicAddress
from tests.unit.plan.packages.pools import facts
from tests.unit.plan.world import EXECUTE, MANAGER, SUBMIT, _effect, settings

ADDRESSES = {"a": "10.0.1.1", "b": "10.0.1.2", "c": "10.0.1.3", "d": "10.0.1.4"}
ADDRESSES |= {"x": "10.0.2.1", "y": "10.0.2.2"}


def pool(name, head, worker, **keys):
    kinds = [(MANAGER, head, keys), (SUBMIT, head, {}), (EXECUTE, worker, {})]
    return [{"pool": name, "kind": kind, "labels": [label], **own} for kind, label, own in kinds]


class Pools:
    """Machines a to d are at one site and x and y at another. Each has a public address."""

    def __init__(self, folder):
        self.path = folder / "experiment.yml"
        nft = facts(commands=frozenset({"nft"}))
        self.seen = {f"{n}-1": Observation(n, n, (a,), nft) for n, a in ADDRESSES.items()}

    def plan(self, *entries, without=(), **policy):
        machines = [
            {"labels": [name], "address": address, "public_address": f"203.0{address[4:]}"}
            for name, address in ADDRESSES.items()
        ]
        sites = [
            {"kind": "ssh", "resources": {"machines": m}} for m in (machines[:4], machines[4:])
        ]
        deployment = {"htcondor": [entry for each in entries for entry in each]}
        self.path.write_text(yaml.safe_dump({"sites": sites, "deployment": deployment}))
        experiment, policy = load(self.path), Policy(**policy)
        opened = (
            opened_to_guests(p, self.seen[p.head.name], policy) for p in experiment.managed_pools
        )
        experiment = replace(experiment, pools=(*opened, *experiment.joined_pools))
        public = {m.name: PublicAddress(m.node.public_address) for m in experiment.members}
        remote = RemotePools(admissions=read_tokens(experiment))
        situation = Situation(experiment, Snapshot(self.seen), policy, removals=(), remote=remote)
        situation = situation.halting(dict.fromkeys(without, ()))
        self.plans = {change.pool.name: change.plan for change in situation.plan(public)}
        return {n[0]: node for plan in self.plans.values() for n, node in plan.nodes.items()}

    def up(self, *entries, **options):
        nodes = self.plan(*entries, **options)
        for node in nodes.values():
            name = node.member.name
            for step, variables in node.steps.items():
                self.seen[name] = replace(self.seen[name], **_effect(step, variables, node))
            if node.endpoint.uses_ccb:
                self.seen[name] = replace(self.seen[name], daemon_addresses=("CCBID=1",))
        return nodes

    def claims(self, name, line=-1, field="token"):
        text = getattr(self.seen[f"{name}-1"], field).splitlines()[line]
        return jwt.decode(text, options={"verify_signature": False})

    def record(self, name):
        return self.seen[f"{name}-1"].pool_record


@pytest.fixture
def pools(tmp_path):
    return Pools(tmp_path)


def actions(nodes):
    return {name: node.action for name, node in nodes.items() if node.steps}


NORTH, SOUTH = pool("north", "a", "b"), pool("south", "x", "y")
FLOCKING = pool("north", "a", "b", flock_to=["south"])


def test_a_lone_pool_keeps_its_domain_under_any_name(pools):
    assert settings(pools.up(NORTH)["a"])["UID_DOMAIN"] == "kiso-htcondor"
    assert actions(pools.up(pool("other", "a", "b"), SOUTH)) == {
        "a": Action.NOTHING,
        **dict.fromkeys("xy", Action.RESTART),
    }


def test_a_link_gives_the_fewest_rights_and_plans_the_way_there(pools):
    nodes = pools.up(FLOCKING, SOUTH)
    a, x = settings(nodes["a"]), settings(nodes["x"])
    assert a["FLOCK_TO"] == "203.0.2.1:9618"
    assert "FLOCK_TO" not in x
    assert (
        len({a["UID_DOMAIN"], x["UID_DOMAIN"]}) == len({a["TRUST_DOMAIN"], x["TRUST_DOMAIN"]}) == 2
    )
    claims = pools.claims("a")
    assert (claims["iss"], claims["scope"]) == (
        x["TRUST_DOMAIN"],
        "condor:/READ condor:/ADVERTISE_SCHEDD",
    )
    assert [name for name, node in nodes.items() if node.endpoint.uses_ccb] == ["y"]
    assert len(pools.seen["b-1"].token.splitlines()) == 1
    assert actions(pools.up(FLOCKING, SOUTH)) == {}


def test_a_visitor_behind_the_lenders_own_router_gets_a_shortcut(pools):
    nodes = pools.up(FLOCKING, pool("south", "c", "y"))
    assert settings(nodes["a"])["FLOCK_TO"] == "10.0.1.3:9618"
    assert Shortcut("203.0.1.3", 9618, "10.0.1.3") in pools.seen["a-1"].shortcuts


def test_a_living_pool_that_begins_to_flock_drains_no_execute_node(pools):
    pools.up(NORTH)
    nodes = pools.up(FLOCKING, SOUTH)
    assert (nodes["a"].action, nodes["b"].action) == (Action.RESTART, Action.RECONFIG)
    assert Step.DRAIN not in nodes["a"].steps
    assert settings(nodes["a"])["PRIOR_UID_DOMAIN"] == "kiso-htcondor"
    assert actions(pools.up(FLOCKING, SOUTH)) == {}


def test_a_removed_link_is_revoked_and_comes_back_with_another_token(pools):
    pools.up(FLOCKING, SOUTH)
    old = pools.claims("a")["jti"]
    [ending] = ending_links(pools.plan(NORTH, SOUTH)["a"], pools.seen["a-1"])
    assert ending.name == "south"
    assert pools.up(NORTH, SOUTH)["x"].action >= Action.RESTART_COLLECTOR
    assert (pools.record("x").revoked, pools.record("x").visitors) == ([old], {})
    pools.up(FLOCKING, SOUTH)
    assert pools.claims("a")["jti"] != old


def test_a_link_stays_while_either_end_is_left_out(pools):
    pools.up(FLOCKING, SOUTH)
    assert actions(pools.plan(FLOCKING, SOUTH, without=["south"])) == {}
    pools.up(NORTH, SOUTH, without=["north"])
    assert (pools.record("x").revoked, len(pools.record("x").visitors)) == ([], 1)


def test_a_link_to_a_pool_that_was_never_seen_is_left_out(pools):
    assert "FLOCK_TO" not in settings(pools.plan(FLOCKING, SOUTH, without=["south"])["a"])
    assert [(m.name, name) for m, name in pools.plans["north"].unlinked] == [("a-1", "south")]


def invite(pools, *purposes, entries=NORTH):
    nodes = pools.up(entries, invitation=Invitation("bob", purposes, 2**32))
    plan = pools.plans["north"]
    tokens = plan.issuer.guest_tokens("bob", plan.record.guests["bob"])
    pools.path.with_name("bob.token").write_text("\n".join(tokens))
    return nodes


@pytest.mark.parametrize(("purpose", "restarted"), [("execute", "a"), ("flock", "ab")])
def test_an_invitation_opens_the_pool_for_good(pools, purpose, restarted):
    pools.up(NORTH)
    nodes = invite(pools, purpose)
    assert actions(nodes) == dict.fromkeys(restarted, Action.RESTART)
    assert settings(nodes["a"])["TCP_FORWARDING_HOST"] == "203.0.1.1"
    assert actions(pools.up(NORTH)) == {}


def test_a_guests_nodes_have_names_and_a_network_of_their_own(pools):
    host = settings(invite(pools, "execute")["b"])
    join = {"manager": "203.0.1.1", "token_file": "bob.token"}
    guest = [{"kind": EXECUTE, "labels": ["c", "d"], "join": join}]
    own = settings(pools.up(guest)["c"])
    assert (own["NETWORK_HOSTNAME"], own["CONDOR_HOST"]) == ("c.bob.guest", "203.0.1.1")
    assert own["PRIVATE_NETWORK_NAME"] != host["PRIVATE_NETWORK_NAME"]
    assert own["CCB_ADDRESS"]
    assert pools.claims("c", field="user_token")["scope"] == "condor:/READ"
    assert pools.seen["c-1"].signing_key is None
    assert pools.record("c") == pools.record("d")
    assert actions(pools.up(guest)) == {}
    assert settings(pools.up(pool("own", "c", "d"))["d"])["NETWORK_HOSTNAME"] == "d"


def test_a_managers_name_may_be_part_of_a_settings_name(pools):
    invite(pools, "execute")
    join = {"manager": "COLLECTOR", "token_file": "bob.token"}
    own = settings(pools.plan([{"kind": EXECUTE, "labels": ["c"], "join": join}])["c"])
    assert own["COLLECTOR_HOST"] == "$(CONDOR_HOST):9618"


def test_a_guest_that_submits_gains_nothing_unless_the_host_opts_in(pools):
    volumes = {"docker_volumes": {"data": "/a:/b"}}
    invite(pools, "execute", entries=pool("north", "a", "b", **volumes))
    with pytest.raises(InputError, match="trust_visitors"):
        invite(pools, "submit", entries=pool("north", "a", "b", **volumes))
    invite(pools, "submit")
    with pytest.raises(InputError, match="trust_visitors"):
        pools.plan(pool("north", "a", "b", **volumes))
    pools.plan(pool("north", "a", "b", trust_visitors=True, **volumes))
    assert "can use the folders of `docker_volumes`" in pools.plans["north"].warnings[-1]


def test_no_change_voids_a_guests_token_in_silence(pools):
    invite(pools, "execute")
    with pytest.raises(InputError, match="voids the tokens of the guests bob"):
        pools.plan(FLOCKING, SOUTH)
    pools.up(NORTH, rotate_key=True)
    assert "voids the tokens of the guests bob" in pools.plans["north"].warnings[-1]
    assert pools.record("a").guests["bob"].token_id in pools.record("a").revoked


def test_a_queues_key_changes_when_a_submit_node_leaves(pools):
    more = [{"pool": "north", "kind": SUBMIT, "labels": ["c", "d"]}]
    pools.up(NORTH, more)
    keys = pools.seen["c-1"].own_keys
    assert [len(pools.seen[f"{n}-1"].user_token.splitlines()) for n in "abcd"] == [3, 1, 2, 2]
    pools.up(NORTH, [{**more[0], "labels": ["c"]}])
    assert sum(pools.seen["c-1"].own_keys[name] != key for name, key in keys.items()) == 1


def test_revoking_a_guest_leaves_nothing_for_up_to_change(pools):
    invite(pools, "execute")
    manager, record = pools.seen["a-1"], pools.record("a")
    steps = revoke(manager, record, record.guests["bob"].token_id)
    pools.seen["a-1"] = replace(manager, **_effect(Step.CONFIGURE, steps[Step.CONFIGURE], None))
    assert pools.record("a").revoked
    assert actions(pools.up(NORTH)) == {}


def test_a_controller_cannot_take_a_new_link_for_one_that_up_has_made(pools):
    def digests(*entries):
        pools.plan(*entries)
        return {file_digest(plan.pool) for plan in pools.plans.values()}

    assert digests(NORTH, SOUTH).isdisjoint(digests(FLOCKING, SOUTH))
