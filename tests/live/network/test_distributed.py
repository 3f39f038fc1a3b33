"""A pool with a node for each kind, root as the only login, and a different firewall on each."""

import json
from types import SimpleNamespace

import pytest

from tests.live.lab import USER, wait_until
from tests.live.pool import (
    EXECUTE,
    MANAGER,
    SUBMIT,
    Job,
    command,
    entries,
    listed,
    snapshot,
    turn_on_nftables,
    up,
    value,
)

AWKWARD = "{{ 7*7 }} `id` #{x} 'a' \"b\" é"
LINES = "a\\\n# b\n@end\nDAEMON_LIST = MASTER"


@pytest.fixture(scope="module")
def pool(module_lab):
    lab = module_lab
    manager, submit, first, second = nodes = lab.add("manager", "submit", "first", "second")
    turn_on_nftables(manager)
    submit.install("ufw")
    submit.run(f"userdel -r {USER}; ufw allow 22/tcp; ufw --force enable")
    first.install("firewalld")
    first.run("systemctl start firewalld")
    second.add_interface("storage")
    second.run("echo 127.0.0.1 localhost >/etc/hosts")
    second.write("/etc/condor/config.d/00-package", "CONDOR_HOST = 127.0.0.1\n")
    (lab.folder / "first.conf").write_text(
        f"COLOUR = red\nSHADE = dark $(COLOUR)\nUPDATE_INTERVAL = 14\nFILE_TEXT = {AWKWARD}"
    )
    settings = {"COLOUR": "blue", "TEXT": AWKWARD, "LINES": LINES, "END": "a\\"}
    own = {"kind": EXECUTE, "labels": ["first"], "config_file": "first.conf", "config": settings}
    lab.write_experiment(
        {manager: [MANAGER], submit: [SUBMIT], first: [EXECUTE, "first"], second: [EXECUTE]},
        [*entries(manager={"source": "distro"}), own],
        user="root",
    )
    report = up(lab)
    submit.run("useradd -m alice")
    return SimpleNamespace(**locals())


def test_up_reports_a_job_on_each_node_and_leaves_none_queued(pool):
    proofs = [node["proof"] for node in pool.report["nodes"]]
    assert proofs == ["matched a job", "submitted a job", "ran a job", "ran a job"]
    history = pool.submit.run("condor_history -af Owner LastRemoteHost ExitCode").stdout
    assert sorted(history.splitlines()) == [
        "condor-probe slot1_1@first 0",
        "condor-probe slot1_1@second 0",
    ]
    assert pool.submit.run("condor_q -allusers -af ClusterId").stdout == ""


def test_the_python_packages_that_came_with_htcondor_are_compiled(pool):
    folder = "/usr/lib/python3/dist-packages/requests"
    sources, compiled = (
        pool.submit.run(f"find {folder} -name '*.{end}'").stdout.split() for end in ("py", "pyc")
    )
    assert len(sources) == len(compiled) > 0


def test_an_account_made_later_can_query_and_run_a_job_as_a_slot_account(pool):
    assert "slot1@second" in pool.submit.run("condor_status; condor_q", user="alice").stdout
    assert Job.shell(pool.submit, "id -un", user="alice").output() == "condor-slot1_1"


def test_the_users_settings_reach_only_their_nodes_as_written_and_win(pool):
    knobs = ("SHADE", "UPDATE_INTERVAL", "TEXT", "FILE_TEXT", "DAEMON_LIST")
    assert [value(pool.first, knob, "startd") for knob in knobs] == [
        *("dark blue", "14", AWKWARD, AWKWARD, "MASTER, STARTD, KISO_INSTALLER")
    ]
    assert (value(pool.first, "LINES"), value(pool.first, "END")) == (LINES, "a\\")
    assert value(pool.second, "UPDATE_INTERVAL", "startd") == "15"
    assert value(pool.second, "TEXT") == ""


def test_daemons_use_the_pools_network_whatever_the_packages_say(pool):
    assert value(pool.second, "CONDOR_HOST", "startd") == pool.manager.address
    address = pool.manager.run("condor_status slot1@second -af MyAddress").stdout
    assert address.startswith(f"<{pool.second.address}:9618?")


def test_the_key_is_on_the_manager_alone_and_no_secret_is_on_the_laptop(pool):
    keys = [node.run("ls /etc/condor/passwords.d").stdout.split() for node in pool.nodes]
    assert keys == [["kiso-htcondor"], [], [], []]
    secrets = [
        pool.manager.run("base64 -w0 /etc/condor/passwords.d/*").stdout,
        *(node.run("cut -d. -f3 /etc/condor/tokens.d/*").stdout.strip() for node in pool.nodes[1:]),
    ]
    files = [p for top in (pool.lab.folder, pool.lab.home) for p in top.rglob("*") if p.is_file()]
    assert any("PLAY RECAP" in path.read_text() for path in files)
    texts = [path.read_text() for path in files] + [json.dumps(pool.report)]
    texts += [node.run("journalctl -q").stdout for node in pool.nodes]
    assert not [secret for secret in secrets for text in texts if secret in text]


def test_traffic_is_authenticated_and_encrypted(pool):
    ping = pool.second.run("condor_ping -type collector -verbose READ").stdout
    assert "IDTOKENS" in ping
    assert "AES" in ping


def test_an_unchanged_up_changes_nothing(pool):
    up(pool.lab)  # gives nothing to the new account either, which took its token from /etc/skel
    before = [snapshot(node) for node in pool.nodes]
    result = pool.lab.cli("up")
    assert (result.returncode, result.stdout.splitlines()[-1]) == (
        0,
        "The pool is ready. Nothing changed.",
    )
    assert [snapshot(node) for node in pool.nodes] == before


def test_ssh_runs_a_command_with_its_words_and_status(pool):
    result = pool.lab.cli("ssh", "first", "--", "sh", "-c", 'echo "$(hostname)  a"; exit 7')
    assert (result.stdout, result.returncode) == ("first  a\n", 7)
    assert "Did you mean first?" in pool.lab.cli("ssh", "frist").stderr


@pytest.mark.long
def test_the_pool_and_its_open_ports_return_after_a_reboot(pool):
    for node in (pool.first, pool.submit, pool.manager):
        node.reboot()
    wait_until(lambda: listed(pool.manager) == {"first", "second"})
    wait_until(lambda: listed(pool.manager, "schedd") == {"submit"})
    assert Job.shell(pool.submit, "hostname", on="first", user="alice").output() == "first"
    assert "policy drop" in pool.manager.run("nft list ruleset").stdout
    assert "Status: active" in pool.submit.run("ufw status").stdout


def test_down_refuses_a_queue_and_then_removes_only_what_we_added(pool):
    Job(pool.submit, "hold = true", user="alice")
    refusal = command(pool.lab, "down", status=1)
    assert "still holds 1 job" in refusal["findings"][0]["cause"]
    pool.submit.run("systemctl stop condor")
    assert "still holds 1 job" in command(pool.lab, "down", status=1)["error"]

    assert len(command(pool.lab, "down", "--force")["cleaned"]) == 4
    for node in pool.nodes:
        left = node.run(
            "set +e; find /etc /home /usr/local /var/lib -name '*kiso-htcondor*'; pgrep condor_;"
            " grep kiso-htcondor /etc/passwd /etc/hosts; command -v condor_status;"
            " nft list ruleset | grep 9618",
            check=False,
        )
        assert left.stdout == ""
    pool.second.run("test -f /etc/condor/config.d/00-package")
    pool.submit.run("ufw status | grep 22/tcp; test -s /var/spool/condor/job_queue.log")
