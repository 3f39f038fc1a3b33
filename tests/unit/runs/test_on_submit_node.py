"""The programs that submit a run and list its results, with scripts as HTCondor's tools."""

import json

import pytest

from kiso_htcondor.on_node.errors import RefusedError, StillQueuedError, ToolError
from kiso_htcondor.on_node.job_ad import parse_remaps
from tests.stand_ins.shell import ShellNode

NO_SCHEDD = 'echo "Error: Can\'t find address for schedd" >&2; exit 1'


@pytest.fixture
def node(tmp_path):
    for folder in ("record", "run"):
        (tmp_path / folder).mkdir()
    return ShellNode(
        tmp_path,
        condor_config_val="echo KisoOutputs KisoLaunch",
        condor_submit=f"echo >>{tmp_path}/submitted; echo 8.0 - 8.1",
        condor_rm="true",
        condor_q="true",
        condor_history="true",
    )


def submit(node):
    run = {"job": "j.sub", "dag": False, "folder": str(node.folder / "run"), "started": None}
    arguments = {
        "record": str(node.folder / "record"),
        "run": run | {"environment": {}, "variables": {}, "machines": []},
        "number": 1,
        "submission": {"skipped": [], "sweep": None},
        "launches": False,
        **{key: [] for key in ("arguments", "lines", "ignored")},
    }
    return node.call("run_submit", arguments, raises=[ToolError, RefusedError])


def test_jobs_that_a_crash_left_are_not_submitted_again_while_the_queue_cannot_be_read(node):
    (left := node.folder / "record/1").mkdir()
    node.set(condor_q=NO_SCHEDD)
    with pytest.raises(ToolError, match="find address"):
        submit(node)
    assert (left.exists(), (node.folder / "submitted").exists()) == (True, False)

    node.set(condor_q="true", condor_rm=f'echo "$2" >{node.folder}/removed')
    submit(node)
    assert f'"{left}/"' in (node.folder / "removed").read_text()
    assert json.loads((left / "submission.json").read_text())["clusters"] == [8]


@pytest.mark.parametrize(("condor_q", "stays"), [("true", False), (NO_SCHEDD, True)])
def test_a_failed_submission_is_forgotten_only_once_its_jobs_are_known_to_be_gone(
    node, condor_q, stays
):
    node.set(condor_submit="echo ERROR: Failed to commit >&2; exit 1", condor_q=condor_q)
    with pytest.raises(RefusedError, match="Failed to commit"):
        submit(node)
    assert (node.folder / "record/1").exists() is stays


def test_jobs_that_stay_in_the_queue_are_not_called_removed(node):
    node.set(condor_q="echo 0", condor_rm="echo Permission denied >&2; exit 1")
    arguments = {"constraint": "true", "seconds": 0}
    with pytest.raises(StillQueuedError, match="Permission denied"):
        node.call("job_queue", arguments, function="remove_jobs", raises=[StillQueuedError])


@pytest.mark.parametrize(
    ("text", "remaps"),
    [
        ("", {}),
        (" a = b/c ;d=e;", {"a": "b/c", "d": "e"}),
        (r"a = x\;y=z; b\=c = d", {"a": "x;y=z", "b=c": "d"}),
        (r"a = back\slash", {"a": r"back\slash"}),
        ("a=first;no equals sign;b=c;a=second", {"a": "first", "b": "c"}),
    ],
)
def test_remaps_are_read_as_htcondor_reads_them(text, remaps):
    assert parse_remaps(text) == remaps


def test_an_output_that_is_remapped_to_a_name_with_a_semicolon_is_a_result(node):
    folder, record, result = node.folder / "run", node.folder / "record", node.folder / "x;y"
    (record / "run.json").write_text('{"started": 1}')
    (record / "inputs.json").write_text('{"inputs": {}}')
    result.write_text("made")
    (record / "1").mkdir()
    (record / "1/jobs.log").touch()
    (node.folder / "row").write_text(f"{folder}\tout\terr\ta = {node.folder}/x\\;y\n")
    node.set(condor_history=f"cat {node.folder}/row")

    where = {"record": str(record), "folder": str(folder)}
    answer = node.call("run_results", where | {"since": None, "find": "true"})
    assert [name for name, *_ in answer["entries"]] == [f"outside{result}"]
