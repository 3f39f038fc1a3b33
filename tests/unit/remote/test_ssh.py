"""Real OpenSSH against servers on loopback."""

import random
import subprocess
from contextlib import closing

import pytest

from kiso_htcondor.base.errors import StepError, UnreachableError
from kiso_htcondor.remote import ssh_master
from kiso_htcondor.remote.connect import Connections, for_each, lent_or_new
from kiso_htcondor.remote.ssh_config import interactive_command
from kiso_htcondor.remote.ssh_failures import JumpHostError
from tests.live.lab import wait_until
from tests.stand_ins.ssh_server import new_key, node_at


def failure(connections, node, command="true", **options):
    with pytest.raises(StepError) as raised:
        connections.host(node).run(command, **options)
    return raised.value


def test_input_output_and_status_arrive_whole_over_one_login(serve, connections):
    server, lines = serve(), []
    data = random.Random(1).randbytes(1 << 20)

    with connections.to(node_at(server)) as channel:
        script = "printf 'a\\nb' >&2; cat; exit 255"
        result = channel.run(script, stdin=data, on_stderr_line=lines.append)
        assert channel.run("exit 3", stdin=data).status == 3

    assert (result.status, result.stderr, lines) == (255, b"a\nb", ["a", "b"])
    assert result.stdout == data
    assert len(server.connections) == 1


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("silent", "does not answer"),
        ("stalls in login", "does not answer"),
        ("drops in login", "dropped the connection during login"),
        ("refuses key", "the SSH key was refused"),
        ("ignores command", "no command starts within 2 s"),
        ("ends output", "shell ended before it ran a command"),
        ("loses shell", "shell ended before it ran a command"),
    ],
)
def test_a_faulty_server_gets_its_true_cause(serve, fault, cause):
    with closing(Connections(connect_seconds=0.5)) as connections:
        error = failure(connections, node_at(serve(fault)), timeout=3600)

    assert cause in error.cause
    assert isinstance(error, UnreachableError) == (cause == "does not answer")


def test_a_status_needs_no_word_from_sshd(serve, connections):
    assert connections.host(node_at(serve("no exit status"))).run("exit 7").status == 7


def test_a_command_that_is_cut_short_says_by_what(serve, connections):
    server = serve()
    node = node_at(server)

    assert "within 1 s" in failure(connections, node, "sleep 60", timeout=1).cause
    assert "did not close" in failure(connections, node, "sleep 60 &", timeout=1).cause
    assert "shell ended in the middle" in failure(connections, node, "kill -9 0").cause
    with connections.to(node) as channel, pytest.raises(UnreachableError, match="was lost"):
        channel.run("echo >&2; sleep 60", on_stderr_line=lambda _: server.drop_all())
    assert connections.host(node).run("echo back").text == "back\n"


def test_a_jump_host_is_found_by_its_exact_name_among_settings_for_people(
    serve, connections, dot_ssh
):
    gate, server = serve(), serve()
    (dot_ssh / "config").write_text(
        f"Host LabGate\n HostName 127.0.0.1\n Port {gate.port}\n User porter\n"
        "Host box\n HostName 127.0.0.1\n ProxyJump LabGate\n"
    )
    node = node_at(server, host="box")
    shell = [*interactive_command(node.login, may_prompt=False), "echo in"]
    assert subprocess.run(shell, capture_output=True, input=b"").stdout == b"in\n"
    with (dot_ssh / "config").open("a") as config:
        config.write(
            "Host *\n RemoteCommand tmux\n RequestTTY force\n LogLevel QUIET\n"
            " ControlMaster auto\n ControlPersist 10m\n ExitOnForwardFailure yes\n"
            f" LocalForward 127.0.0.1:{gate.port} 127.0.0.1:9\n"
        )

    assert connections.host(node).run("echo in").text == "in\n"
    assert set(gate.users) == {"porter"}


@pytest.mark.parametrize("by", ["gateway", "proxy_command"])
def test_a_dead_node_is_told_from_a_bastion_that_refuses(serve, connections, dot_ssh, by):
    server = serve()
    server.close()

    def behind(gate):
        proxy = (
            f"ssh -F /dev/null -i {dot_ssh}/id_ed25519 -oUserKnownHostsFile={dot_ssh}/gates "
            f"-oStrictHostKeyChecking=accept-new -p {gate.port} -W %h:%p 127.0.0.1"
        )
        route = {"gateway": f"127.0.0.1:{gate.port}", "proxy_command": proxy}[by]
        return failure(connections, node_at(server, **{by: route}))

    dead, refused = behind(serve()), behind(serve("refuses key"))

    assert (type(dead), type(refused)) == (UnreachableError, JumpHostError)
    assert dead.cause.endswith("does not answer")
    assert refused.cause.startswith("at its jump host")


def test_a_jump_host_behind_itself_is_named(serve, connections, dot_ssh):
    (dot_ssh / "config").write_text("Host *\n HostName 127.0.0.1\n ProxyJump gate\n")

    assert "reached through itself" in failure(connections, node_at(serve())).cause


def test_strict_checking_takes_only_a_known_key_or_a_certified_one(serve, connections, dot_ssh):
    server, authority = serve(), new_key(dot_ssh / "authority")
    (dot_ssh / "config").write_text("StrictHostKeyChecking yes\n")

    assert "is not known" in failure(connections, node_at(server)).cause
    assert not (dot_ssh / "known_hosts").exists()

    sign = ["ssh-keygen", "-q", "-s", authority, "-h", "-I", "node", "-n", "127.0.0.1"]
    subprocess.run([*sign, f"{server.key_file}.pub"], check=True)
    server.certificate = f"{server.key_file}-cert.pub"
    trust = "@cert-authority * " + (dot_ssh / "authority.pub").read_text()
    (dot_ssh / "known_hosts").write_text(trust)
    assert connections.host(node_at(server)).run("true").status == 0


def test_a_changed_host_key_is_refused_until_the_fix_is_run(serve, connections):
    connections.host(node_at(serve(), host_key_alias="box")).run("true")
    rebuilt = node_at(serve(), host_key_alias="box")

    error = failure(connections, rebuilt)

    assert error.cause == "the host key of 127.0.0.1 has changed"
    subprocess.run(error.fix.split("`")[1], shell=True, check=True, capture_output=True)
    assert connections.host(rebuilt).run("true").status == 0


def test_a_key_that_cannot_be_used_is_named(serve, connections, dot_ssh):
    key = dot_ssh / "100% mine"
    node = node_at(serve("refuses key"), key=str(key))
    (dot_ssh / "id_ed25519").unlink()
    assert "there is no SSH key" in failure(connections, node).cause

    new_key(key).chmod(0o644)
    assert "chmod 600" in failure(connections, node).fix

    key.chmod(0o600)
    subprocess.run(["ssh-keygen", "-qp", "-N", "a passphrase", "-f", key], check=True)
    assert f"ssh-add {key}" in failure(connections, node).fix


def test_a_jump_hosts_failure_is_shared_by_one_round_only(serve, connections, monkeypatch):
    monkeypatch.setattr(ssh_master, "_FAILURE_SECONDS", 600)
    gate, server = serve("refuses key"), serve()
    nodes = [node_at(server, user=f"u{n}", gateway=f"127.0.0.1:{gate.port}") for n in range(4)]

    def ask_all():
        return [
            outcome for _, outcome in for_each(nodes, lambda n: connections.host(n).run("true"))
        ]

    assert all("at its jump host, the SSH key was refused" in e.cause for e in ask_all())
    assert len(gate.connections) == 1
    gate.fault = None
    monkeypatch.setattr(ssh_master, "_FAILURE_SECONDS", 0)
    assert [result.status for result in ask_all()] == [0] * 4
    assert len(gate.connections) == 2


def test_many_commands_at_once_stay_within_max_sessions(serve, connections):
    node = node_at(serve())

    outcomes = for_each(
        range(20), lambda n: connections.host(node).run(f"sleep 0.3; echo {n}").text
    )

    assert outcomes == [(n, f"{n}\n") for n in range(20)]


@pytest.mark.parametrize("fault", [None, "refuses key"])
def test_a_login_ahead_is_the_first_commands_own(serve, connections, fault):
    server = serve(fault)
    node = node_at(server)
    connections.log_in_ahead([node])
    wait_until(lambda: server.connections)

    if fault:
        assert "the SSH key was refused" in failure(connections, node).cause
    else:
        assert connections.host(node).run("exit 3").status == 3
    assert len(server.connections) == 1

    if fault:
        failure(connections, node)
        assert len(server.connections) == 2


def test_lent_connections_keep_the_one_login_until_a_stage_fails(serve, connections):
    servers = serve(), serve()
    kept, other = map(node_at, servers)

    for _ in range(2):
        with lent_or_new(connections) as lent:
            assert [lent.host(node).run("echo here").text for node in (kept, other)] == [
                "here\n"
            ] * 2
            lent.keep_only(kept)
    with pytest.raises(KeyboardInterrupt), lent_or_new(connections):
        raise KeyboardInterrupt

    assert [len(server.connections) for server in servers] == [1, 2]
    assert isinstance(failure(connections, kept), UnreachableError)
