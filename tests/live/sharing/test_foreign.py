"""Joining, and flocking to, a manager that was set up by hand as HTCondor's manual says."""

from types import SimpleNamespace

import pytest

from tests.live.lab import USER
from tests.live.pool import EXECUTE, MANAGER, SUBMIT, Job, causes, command, listed, up
from tests.live.runs.folders import job, results

pytestmark = pytest.mark.long

BY_HAND = """CONDOR_HOST = {address}
use role:get_htcondor_central_manager
use role:get_htcondor_execute
TRUST_DOMAIN = campus.example
NETWORK_HOSTNAME = cm.campus.example
ALLOW_ADVERTISE_MASTER = $(ALLOW_DAEMON) guest@campus.example
ALLOW_ADVERTISE_STARTD = $(ALLOW_DAEMON) guest@campus.example
ALLOW_ADVERTISE_SCHEDD = $(ALLOW_DAEMON) guest@campus.example
ENABLE_KERNEL_TUNING = false
"""
SCOPES = ("READ", "ADVERTISE_MASTER", "ADVERTISE_STARTD", "ADVERTISE_SCHEDD")
FILES = "find /etc/condor -type f -printf '%p %T@\\n' | sort"


def slots(manager):
    return set(manager.run("condor_status -af Machine").stdout.split())


@pytest.fixture(scope="module")
def campus(module_lab):
    lab = module_lab
    manager, first, second = lab.add("cm", "first", "second")
    manager.write("/etc/condor/config.d/01-by-hand", BY_HAND.format(address=manager.address))
    manager.install("--no-install-recommends", "condor")
    manager.run(
        "umask 077; printf secret | condor_store_cred add -c -i -; "
        "condor_token_create -identity condor@campus.example >/etc/condor/tokens.d/own; "
        "systemctl restart condor"
    )
    other = {"manager": manager.address, "token_file": "campus.token"}

    def issue(identity="guest@campus.example", scopes=SCOPES, settings=""):
        authz = "".join(f" -authz {scope}" for scope in scopes)
        token = manager.run(f"{settings} condor_token_create -identity {identity}{authz}").stdout
        (lab.folder / "campus.token").write_text(token)

    def write(labels, **changes):
        kinds = dict.fromkeys(kind for own in labels.values() for kind in own)
        entries = [{"kind": k, "labels": [k], "join": other | changes} for k in kinds]
        lab.write_experiment(labels, entries)

    return SimpleNamespace(**locals())


def test_a_manager_that_does_not_answer_is_named_before_a_bare_node_is_changed(campus):
    campus.issue()
    campus.write({campus.first: [EXECUTE]}, manager=f"{campus.manager.address}:9619")
    assert "cannot reach the manager" in causes(up(campus.lab, status=1))[campus.first.address]
    assert campus.first.run("command -v condor_master", check=False).returncode


def test_a_bare_node_learns_that_its_token_is_of_another_pool(campus):
    campus.issue(settings="_CONDOR_TRUST_DOMAIN=elsewhere.example")
    campus.write({campus.first: [EXECUTE]})
    cause = causes(up(campus.lab, status=1))[campus.first.address]
    assert all(word in cause for word in ("another pool", "elsewhere.example", "campus.example"))


def test_a_token_that_the_manager_does_not_authorise_changes_nothing(campus):
    before = campus.first.run(FILES).stdout
    campus.issue(identity="stranger@campus.example")
    [finding] = up(campus.lab, status=1)["findings"]
    assert "denies it ADVERTISE_MASTER and ADVERTISE_STARTD" in finding["cause"]
    assert "add stranger@campus.example to ALLOW_ADVERTISE_MASTER" in finding["fix"]
    assert campus.first.run(FILES).stdout == before


def test_our_nodes_join_run_a_job_and_leave_the_manager_untouched(campus):
    lab, manager = campus.lab, campus.manager
    before = manager.run(FILES).stdout
    campus.issue()
    campus.write({campus.first: [EXECUTE]})
    assert "no job ran" in up(lab)["nodes"][0]["proof"]
    assert "first.guest.guest" in slots(manager)

    campus.write({campus.first: [EXECUTE], campus.second: [SUBMIT]})
    proofs = [node["proof"] for node in up(lab)["nodes"]]
    assert proofs == ["ran a job", "submitted a job, which ran on first.guest.guest"]
    assert command(lab, "status")["healthy"]
    file = job(lab, "hostname", more='requirements = Machine == "cm.campus.example"')
    assert results(command(lab, "run", file))["out.0"] == "cm\n"

    campus.write({campus.second: [SUBMIT]})
    assert up(lab)["removed"] == ["first.guest.guest"]
    assert slots(manager) == {"cm.campus.example"}
    command(lab, "down")
    assert listed(manager, "master") == {"cm.campus.example"}
    assert listed(manager, "schedd") == set()
    assert manager.run(FILES).stdout == before


def test_a_pool_of_ours_flocks_there(campus):
    campus.issue(scopes=("READ", "ADVERTISE_SCHEDD"))
    entries = [
        {"kind": MANAGER, "labels": ["head"], "flock_to": [campus.other]},
        {"kind": SUBMIT, "labels": ["head"]},
    ]
    campus.lab.write_experiment({campus.second: ["head"]}, entries)
    [link] = up(campus.lab)["links"]
    assert link["proof"] == "ran a job on cm.campus.example"
    assert Job.shell(campus.second, "hostname", user=USER).output() == "cm"
