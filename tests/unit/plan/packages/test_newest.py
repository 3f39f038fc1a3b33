"""Which build a node gets, or is updated to."""

import pytest

from kiso_htcondor.observe.packages import Offer
from kiso_htcondor.plan.packages import plan_packages
from kiso_htcondor.plan.packages.remedies import ways_to_a_sound_build
from tests.unit.plan.packages.pools import facts, installed, member, pool_of

OLD, FIXED = "23.9.6+dfsg-2.1+b10", "23.9.6+dfsg-2.1+deb13u1"
VENDORS = Offer(("25.0.9-1", "25.0.15-1", "25.0.14-1", "25.1.0-1"))


def planned(observed, extras=(), **options):
    pool = pool_of(member("node", **options))
    return plan_packages(pool, {"node": observed}, {}, {"node": frozenset(extras)})


def outcome(observed, **options):
    own = planned(observed, **options).nodes["node"]
    return own.variables["htcondor_install_build"], own.replaces_condor, own.is_open


def debians(offer, source="distro", **more):
    return installed("23.9.6", source, build=OLD, offer=offer, **more)


@pytest.mark.parametrize(
    ("version", "expected"),
    [(None, ("25.0.15-1", False, False)), ("25.0.14", ("25.0.14-1", False, True))],
)
def test_a_new_node_gets_the_newest_build_within_version(version, expected):
    assert outcome(facts(offer=VENDORS), version=version) == expected


def test_a_source_that_cannot_be_read_counts_as_open():
    assert outcome(facts(offer=Offer(complaint="E: no route"))) == ("", False, True)


def test_an_empty_source_of_a_line_that_no_advisory_names_has_a_remedy():
    observed = facts(offer=Offer())
    own = planned(observed, version="26.0").nodes["node"]
    assert own.is_open
    fix = ways_to_a_sound_build(member("node", version="26.0"), observed, own)
    assert fix == "When its source has a release of 26.0, run `kiso-htcondor up`."


def test_a_release_that_is_not_on_offer_is_named_before_any_change():
    [finding] = planned(facts(offer=VENDORS), version="25.0.7").findings
    assert finding.evidence == "offered: 25.0.9, 25.0.14, 25.0.15, 25.1.0"


@pytest.mark.parametrize(
    ("observed", "version", "expected"),
    [
        (installed("25.0.9", offer=VENDORS), None, ("25.0.15-1", True, False)),
        (installed("25.0.9", offer=VENDORS), "lts", ("25.0.15-1", True, False)),
        (installed("25.0.9", offer=VENDORS), "25.0.9", ("", False, True)),
        (installed("25.0.9", offer=Offer(("25.0.14-1",))), None, ("25.0.14-1", True, True)),
        (installed("25.0.15", offer=Offer(("25.0.16-1",))), None, ("", False, False)),
        (debians(Offer((FIXED, OLD))), "23.9.6", (FIXED, True, False)),
        (debians(Offer((FIXED, OLD)), source=None), None, (FIXED, True, False)),
        (debians(Offer((FIXED, OLD)), held=True), None, ("", False, True)),
        (debians(Offer((FIXED, OLD), candidate=OLD)), None, ("", False, True)),
        (debians(Offer(("25.15.1-1", OLD))), None, ("", False, True)),
    ],
)
def test_only_an_open_build_is_updated_and_only_within_its_version(observed, version, expected):
    assert outcome(observed, version=version) == expected


def test_a_living_node_gains_the_tools_that_it_lacks_with_no_restart():
    lacking = ("tar", "ip", "flock", "runuser")
    observed = installed("25.0.15", platform="el 9 x86_64", lacking_tools=lacking)
    own = planned(observed).nodes["node"]
    assert own.variables["htcondor_install_packages"] == ["tar", "util-linux"]
    assert not own.replaces_condor
    assert "install ip" in planned(observed, ["ip"]).nodes["node"].changes
