"""Modules speak to those who run Ansible, and the engine to its own users."""

import ast
import re

from kiso_htcondor.apply import failures
from kiso_htcondor.bundled import MODULE_UTILS, MODULES
from plugins.module_utils.htcondor.errors import ModuleError
from tests.unit.roles.importing import result_of

TREES = [ast.parse(p.read_text()) for p in [*MODULES.glob("*.py"), *MODULE_UTILS.rglob("*.py")]]
NODES = [node for tree in TREES for node in ast.walk(tree)]


def test_no_module_names_our_commands_or_flags():
    docstrings = {node.value for node in NODES if isinstance(node, ast.Expr)}
    texts = [str(n.value) for n in NODES if isinstance(n, ast.Constant) and n not in docstrings]
    ours = r"`(up|down|source|version|docker_for_jobs.*)`|kiso-htcondor [a-z]+`|with --"
    assert len(texts) > 500
    assert [text for text in texts if re.search(ours, text)] == []


def test_the_engine_words_only_failures_that_exist_and_from_the_data_that_they_carry():
    calls = [n for n in NODES if isinstance(n, ast.Call) and ast.unparse(n.func) == "ModuleError"]
    codes = {call.args[0].value for call in calls}
    assert codes >= {*failures._FIXES, *sum(failures._CODES.values(), ())}
    for call in calls:
        fields = re.findall(r"{(\w+)}", failures._FIXES.get(call.args[0].value, ""))
        assert set(fields) <= {keyword.arg for keyword in call.keywords}


def test_a_failure_reaches_our_users_with_our_fix_and_code():
    def fail(changes, code):
        raise ModuleError(code, "it failed", "Their fix.", "said", user="kiso", folder="/tmp")

    script, jobs = (
        failures.explain(None, result_of(fail, code=code))
        for code in ("script_failed", "jobs_running")
    )
    assert script.fix.startswith("Correct the script, which runs as kiso in /tmp, then run `kiso")
    assert (script.cause, script.evidence, script.code) == ("it failed", "said", "task_failed")
    assert (jobs.code, "--drain-timeout" in jobs.fix) == ("jobs_running", True)


def test_a_full_disk_is_named_by_every_module():
    def fill(changes):
        raise OSError(28, "No space left on device")

    assert failures.explain(None, result_of(fill)).code == "disk_full"
