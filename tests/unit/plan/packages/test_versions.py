from dataclasses import replace
from fnmatch import fnmatchcase

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kiso_htcondor.model.experiment import Kind
from kiso_htcondor.observe.packages import Reach
from kiso_htcondor.plan.packages import plan_packages
from tests.unit.plan.packages.pools import VENDOR, facts, installed, member, pool_of

OUTAGE = {"vendor": Reach.UNREACHABLE}
MIRROR = "http://mirror.invalid"


def plan(*observed, recorded=None, **options):
    """Plan for nodes n0, n1 and so on. None stands for an unreachable one."""
    kinds = [Kind.MANAGER, *[Kind.EXECUTE] * (len(observed) - 1)]
    members = [member(f"n{number}", kind, **options) for number, kind in enumerate(kinds)]
    by_name = {m.name: node for m, node in zip(members, observed, strict=True) if node}
    return plan_packages(pool_of(*members), by_name, recorded or {}, {})


def choices(planned):
    """Each node's source and release pattern; None where nothing changes."""
    assert planned.findings == []
    return [
        (node.variables["htcondor_install_source"], *node.variables["htcondor_install_releases"])
        if node.changes
        else None
        for node in planned.nodes.values()
    ]


def refusal(planned):
    [finding] = planned.findings
    assert finding.node not in planned.nodes
    return str(finding)


@pytest.mark.parametrize(
    ("platforms", "releases"),
    [
        (["debian 13 x86_64", "el 9 aarch64"], "25.0.*"),
        (["debian 11 x86_64"], "24.0.*"),
        (["ubuntu 24.04 x86_64", "ubuntu 20.04 x86_64"], "24.0.*"),
        (["ubuntu 24.04 aarch64", "ubuntu 26.04 x86_64"], "25.0.*"),
        (["debian 14 x86_64"], "25.0.*"),
    ],
)
@pytest.mark.parametrize("version", [None, "lts"])
def test_the_default_is_the_newest_lts_that_serves_every_node(platforms, releases, version):
    planned = plan(*map(facts, platforms), version=version)
    assert set(choices(planned)) == {(VENDOR, releases)}
    assert planned.notes == []


def test_where_no_lts_serves_every_node_the_odd_one_is_told_its_channel():
    planned = plan(facts("debian 11 x86_64"), facts("ubuntu 26.04 x86_64"), source="vendor")
    assert "this node's `version` to 24.0" in refusal(planned)


@pytest.mark.parametrize(
    ("version", "channel", "releases"),
    [("25.x", "25.x", "25.[1-9]*"), ("24.12.4", "24.x", "24.12.4"), ("26.0", "26.0", "26.0.*")],
)
def test_a_version_names_its_channel(version, channel, releases):
    planned = plan(facts(), version=version)
    assert choices(planned) == [(VENDOR, releases)]
    assert planned.nodes["n0"].variables["htcondor_install_channel"] == channel


def test_auto_takes_the_nodes_own_package_when_the_vendor_is_out_of_reach_and_says_so():
    planned = plan(*[facts(**OUTAGE)] * 6)
    assert set(choices(planned)) == {("distro", "23.[1-9]*")}
    [note] = planned.notes
    assert note.startswith("n0, n1, n2, n3 and 2 more: ")
    assert "cannot be reached" in note


def test_a_node_that_only_has_23_holds_the_others_at_24():
    planned = plan(facts(), facts("debian 13 aarch64"))
    assert choices(planned) == [(VENDOR, "24.0.*"), ("distro", "23.[1-9]*")]


def test_a_new_node_joins_the_channel_of_a_live_pool():
    assert choices(plan(installed("24.0.9"), facts())) == [None, (VENDOR, "24.0.*")]


def test_a_new_node_joins_the_channel_of_a_pool_that_another_installer_made():
    assert choices(plan(installed("24.12.4", None), facts())) == [None, (VENDOR, "24.[1-9]*")]


def test_the_record_speaks_for_unreachable_nodes():
    record = plan(facts(), facts(), version="24.x").record
    planned = plan(facts(), None, recorded=record)
    assert choices(planned) == [(VENDOR, "24.[1-9]*")]
    assert planned.record == record


def test_an_outage_changes_nothing_on_a_live_pool():
    assert choices(plan(installed("25.0.9", **OUTAGE))) == [None]


def test_an_outage_does_not_give_a_new_node_another_source():
    text = refusal(plan(installed("24.0.9"), facts(**OUTAGE)))
    assert "which the pool was installed from" in text


def test_the_end_of_an_outage_does_not_give_a_new_node_another_source():
    assert choices(plan(installed("23.9.6", "distro"), facts())) == [None, ("distro", "23.[1-9]*")]


def test_a_version_is_never_met_with_another_from_the_nodes_own_sources():
    assert "have no HTCondor 25.0" in refusal(plan(facts(**OUTAGE), version="25.0"))
    assert "23.9.6, not 25.0" in refusal(
        plan(facts(offers={"condor": ("23.9.6+dfsg-2",)}), version="25.0", source="distro")
    )


def test_source_vendor_never_falls_back():
    assert "cannot reach" in refusal(plan(facts(**OUTAGE), source="vendor"))


def test_a_mirror_decides_for_itself_what_it_serves():
    reach = {"25.0": Reach.MISSING, "24.0": Reach.SERVED}
    node = facts("debian 12 aarch64", repository_url=MIRROR, reach=reach)
    assert choices(plan(node, source=MIRROR)) == [(MIRROR, "24.0.*")]


@pytest.mark.parametrize(
    ("platform", "options", "advice"),
    [
        ("debian 11 x86_64", {"version": "25.0"}, "(experiment.yml:7) to 24.0 or 24.x"),
        ("ubuntu 22.04 aarch64", {}, "Debian 13, Ubuntu 24.04"),
        ("debian 13 aarch64", {"source": "vendor"}, "`source: distro`"),
        ("alpine 3.20 x86_64", {}, "Debian 12"),
    ],
)
def test_a_platform_without_a_build_is_told_what_would_work(platform, options, advice):
    text = refusal(plan(facts(platform), **options))
    assert "no build of HTCondor" in text
    assert advice in text


def test_releases_two_majors_apart_are_refused():
    members = member("old", Kind.MANAGER), member("new", Kind.EXECUTE, version="25.0")
    observed = {"old": installed("23.9.6", "distro"), "new": facts()}
    text = refusal(plan_packages(pool_of(*members), observed, {}, {}))
    assert text.startswith("new: ")
    assert "old has 23" in text


def test_an_upgrade_is_refused_while_an_unreachable_node_would_be_left_too_far_behind():
    record = plan(installed("24.0.9"), installed("23.9.6", "distro")).record
    assert "n1 has 23" in refusal(plan(installed("24.0.9"), None, recorded=record, version="25.0"))


def test_an_upgrade_goes_one_major_at_a_time():
    old = installed("23.9.6", "distro")
    assert '"24.0" and run `kiso-htcondor up` first' in refusal(plan(old, version="25.0"))
    planned = plan(old, source="vendor")
    assert choices(planned) == [(VENDOR, "24.0.*")]
    assert planned.nodes["n0"].replaces_condor


def test_moving_to_a_mirror_keeps_the_release():
    node = plan(installed("24.0.9", repository_url=MIRROR), source=MIRROR).nodes["n0"]
    assert node.changes == (f"take later HTCondor packages from {MIRROR}",)
    assert not node.replaces_condor


def test_a_node_with_unfetched_lists_is_held_within_one_major_of_the_pool():
    planned = plan(installed("25.0.9", "distro"), facts("debian 12 x86_64"), source="distro")
    assert choices(planned) == [None, ("distro", "24.*", "25.*", "26.*")]


def test_a_rehearsal_takes_what_the_image_has_and_says_so():
    planned = plan(facts(reach={}), version="25.0", source="vendor", offline=True)
    assert choices(planned) == [("distro", "23.[1-9]*")]
    assert "not followed" in planned.notes[0]
    from_image = installed("23.9.6", source=None, reach={})
    assert "not followed" in plan(from_image, version="25.0", offline=True).notes[0]
    assert plan(from_image, offline=True).notes == []


RELEASES = ["25.13.2", "25.0.13", "25.0.9", "24.12.23", "24.0.23", "23.9.6", "23.4.0"]
PLATFORMS = st.builds(
    "{} {}".format,
    st.sampled_from(["debian 11", "debian 13", "ubuntu 24.04", "ubuntu 26.04", "el 9"]),
    st.sampled_from(["x86_64", "aarch64"]),
)


@settings(max_examples=400)
@given(
    st.lists(st.builds(facts, PLATFORMS, vendor=st.sampled_from(Reach)), min_size=1, max_size=4),
    st.sampled_from([None, "lts", "24.0", "25.x", "25.0.9", "23.x"]),
    st.sampled_from(["auto", "vendor", "distro"]),
)
def test_an_applied_plan_is_compatible_and_leaves_nothing_to_do(observed, version, source):
    planned = plan(*observed, version=version, source=source)
    assert len(planned.nodes) + len(planned.findings) == len(observed)
    majors = set()
    for name, node in planned.nodes.items():
        patterns = node.variables["htcondor_install_releases"]
        release = next(r for r in RELEASES if any(fnmatchcase(r, p) for p in patterns))
        majors.add(int(release[:2]))
        number, origin = int(name[1:]), node.variables["htcondor_install_source"]
        observed[number] = replace(
            observed[number], condor_version=release, installed_from=origin, reach={}
        )
    assert max(majors, default=0) - min(majors, default=0) <= 1
    again = plan(*observed, recorded=planned.record, version=version, source=source)
    assert [again.nodes[name].changes for name in planned.nodes] == [()] * len(planned.nodes)
