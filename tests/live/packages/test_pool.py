"""`up` with real HTCondor: Debian unstable's 25.x plays the vendor's, on the usual image."""

import re
import time

import pytest

from tests.live.lab import wait_until
from tests.live.packages.stages import has, hold_dpkg_lock, release_dpkg_lock, release_on
from tests.stand_ins.packages import from_debian, run

pytestmark = pytest.mark.long

LOCK_SECONDS = 90


@pytest.fixture(scope="module")
def nodes(module_lab):
    return module_lab.add("manager", "worker")


@pytest.fixture(scope="module")
def vendor(nodes, repositories, tmp_path_factory):
    """Publish the real package, and a copy that calls itself the release before."""
    folder = tmp_path_factory.mktemp("sid")
    debs = from_debian(folder, nodes[0], "condor/sid", "libpcre2-8-0/sid", also="sid")
    assert not [deb for deb in debs if deb.name.startswith(("systemd_", "libc6_"))]
    [condor] = folder.glob("cache/archives/condor_*.deb")
    newer = run("dpkg-deb", "--field", condor, "Version").split("+")[0]
    major, minor, patch = newer.split(".")
    older = f"{major}.{minor}.{int(patch) - 1 if int(patch) % 10 else int(patch) + 1}"

    tree, copy = folder / "tree", folder / f"condor_{older}.deb"
    run("dpkg-deb", "--raw-extract", condor, tree)
    number = re.compile(rb"(?<!\.so\.)" + re.escape(newer.encode()))
    programs = [*tree.glob("usr/*bin/*"), *tree.rglob("libcondor_utils*")]
    for path in [tree / "DEBIAN/control", *programs]:
        if not path.is_symlink():
            path.write_bytes(number.sub(older.encode(), path.read_bytes()))
    run("dpkg-deb", "-Znone", "--build", tree, copy)
    repositories.publish_condor_debs("vendor", f"{major}.x", [*debs, copy])
    return older, newer


def write_experiment(lab, manager, worker, **pool_keys):
    entries = [
        {"kind": "central-manager", "labels": ["manager"], **pool_keys},
        {"kind": "submit", "labels": ["manager"]},
        {"kind": "execute", "labels": ["worker"]},
    ]
    lab.write_experiment({manager: ["manager"], worker: ["worker"]}, entries)


def advertised_releases(manager):
    listing = manager.run("condor_status -master -af CondorVersion").stdout
    return [line.split()[1] for line in listing.splitlines()]


def up_with_the_lock_held(lab, node, name, until):
    hold_dpkg_lock(node)
    up = lab.start_cli("up")
    said = ""
    for line in up.stderr:
        said += line
        if "waiting for the package lock" in line:
            break
    until()
    release_dpkg_lock(node)
    output, more = up.communicate(timeout=300)
    assert up.returncode == 0, said + more + output
    assert f"{name}: waiting for the package lock, held by process" in said
    assert "(perl)" in said


def test_a_pool_of_the_newest_htcondor_forms_upgrades_and_outlasts_an_outage(
    module_lab, nodes, repositories, vendor
):
    lab, (manager, worker), (first, second) = module_lab, nodes, vendor
    write_experiment(lab, manager, worker, version=first)
    up_with_the_lock_held(lab, worker, "worker-1", until=lambda: None)
    assert advertised_releases(manager) == [first, first]

    write_experiment(lab, manager, worker, version=second)
    lab.cli("up", check=True)
    wait_until(lambda: advertised_releases(manager) == [second, second])

    repositories.stop()
    try:
        write_experiment(lab, manager, worker)
        lab.cli("up", check=True)
        assert release_on(worker) == second

        worker.replace(same_host_key=True)
        result = lab.cli("up")
        assert result.returncode == 1
        assert "which the pool was installed from" in result.stdout + result.stderr
        assert not has(worker, "condor_version")
    finally:
        repositories.start()


def test_up_outlasts_a_lock_that_is_held_for_90_seconds(module_lab):
    lab = module_lab
    [node] = lab.add("node")
    lab.write_experiment({node: ["personal"]})
    up_with_the_lock_held(lab, node, "personal-1", until=lambda: time.sleep(LOCK_SECONDS))
