import ast
import os
import sys
from collections import Counter

import pytest

from kiso_htcondor.base.errors import StepError
from kiso_htcondor.on_node.errors import RefusedError, ToolError
from kiso_htcondor.remote import host as host_module
from tests.stand_ins.ssh_server import node_at

PROGRAMS = sorted(p for p in host_module._PROGRAMS.glob("*.py") if "def main(" in p.read_text())


@pytest.fixture
def host(serve, connections):
    return connections.host(node_at(serve()))


def test_a_file_goes_there_and_back_whatever_its_name(host, tmp_path):
    path, content = tmp_path / "new folder" / "it's $(x)\n", bytes(range(256))

    host.put(str(path), content)

    assert (host.get(str(path)), path.stat().st_mode & 0o777) == (content, 0o600)
    with pytest.raises(StepError, match="cannot be read"):
        host.get(str(tmp_path / "missing"))
    with pytest.raises(StepError, match="cannot be written"):
        host.put(str(path.parent), content)
    assert [*path.parent.iterdir(), *tmp_path.glob("new folder.*")] == [path]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
def test_a_users_command_runs_in_that_users_home(host):
    result = host.run("id -un; pwd; cat", user="daemon", stdin=b"input")

    assert result.text.split() == ["daemon", os.path.expanduser("~daemon"), "input"]  # noqa: PTH111


def test_sections_keep_their_bytes(host):
    assert host.sections("section a; printf '\\0\\n'; section b") == {"a": b"\0\n", "b": b""}


def test_a_program_gets_its_arguments_and_its_failure_is_explained(host, tmp_path, monkeypatch):
    monkeypatch.setattr(host_module, "_PROGRAMS", tmp_path)
    (tmp_path / "half.py").write_text("def main(of, note): return [of / 2, note]")

    host.python = sys.executable
    assert host.call("half", {"of": 3, "note": "'é"}) == [1.5, "'é"]
    with pytest.raises(StepError, match="TypeError"):
        host.call("half", {})


@pytest.fixture
def call(host, tmp_path):
    """Send a program whose `main` has this body."""
    host.python = sys.executable

    def call(body, **options):
        errors = (host_module._PROGRAMS / "errors.py").read_text()
        (tmp_path / "program.py").write_text(f"{errors}\nimport os\ndef main():\n    {body}")
        return host.call(tmp_path / "program.py", **options)

    return call


@pytest.mark.parametrize("result", [None, {"error": "only a key"}, {"refused": 1}, "a\nb"])
def test_neither_stray_output_nor_a_results_keys_make_an_error(call, result):
    noise = """print('{"error": 1}', end=''); __import__('atexit').register(print, 'bye')"""
    assert call(f"{noise}; return {result!r}") == result


def test_an_error_keeps_its_type_for_a_caller_that_expects_it(call):
    failing = "raise ToolError('condor_q', 'no\\nluck')"
    with pytest.raises(ToolError) as raised:
        call(failing, raises=[RefusedError, ToolError])
    assert (raised.value.tool, raised.value.complaint) == ("condor_q", "no\nluck")
    with pytest.raises(StepError) as unexpected:
        call(failing, raises=[RefusedError])
    assert (unexpected.value.code, unexpected.value.evidence) == ("command_failed", "condor_q: no")


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ("raise OSError(28, 'kein Platz')", "disk_full"),
        ("raise OSError(122, 'kein Platz')", "disk_full"),
        ("open('/No space left/on device')", "command_failed"),
        ("print('secret', flush=True); os._exit(0)", "command_failed"),
        ("print('secret', flush=True); os.kill(os.getpid(), 9)", "command_failed"),
    ],
)
def test_a_failure_is_told_by_its_errno_and_no_envelope_is_no_result(call, body, code):
    with pytest.raises(StepError) as raised:
        call(body)
    assert raised.value.code == code
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: path.stem)
def test_what_a_program_imports_takes_none_of_its_names(program):
    names = Counter()
    for statement in ast.parse(host_module.source_of(program) + host_module._ENVELOPE).body:
        targets = (n for target in getattr(statement, "targets", ()) for n in ast.walk(target))
        names.update(getattr(n, "id", None) for n in targets)
        names[getattr(statement, "name", None)] += 1
    assert {name for name, count in names.items() if count > 1} <= {None, "main"}
