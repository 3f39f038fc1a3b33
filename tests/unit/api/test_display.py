"""Progress and results in a log, on a terminal and in a real notebook kernel."""

import time

import pytest

from kiso_htcondor.api.board import Board
from kiso_htcondor.base.errors import Finding, PoolError
from kiso_htcondor.base.progress import JobCounts, Progress
from tests.manual import CHECKOUT
from tests.terminal import screen_of

AT_WORK = """
import contextlib
from kiso_htcondor.api.display import open_progress
from kiso_htcondor.base.progress import JobCounts
with contextlib.closing(open_progress()) as progress:
    progress.note("<b>a note")
    progress.step("a-1", "uploading")
    progress.jobs(JobCounts({"idle": 3, "succeeded": 1}, 0.5, 6))
"""
COUNTS = "1 of 4 jobs ended (3 idle, 1 succeeded), 30 a minute, about 6 s left"


@pytest.mark.parametrize(
    ("counts", "text"),
    [
        (JobCounts({}), "0 of 0 jobs ended"),
        (JobCounts({"held": 0, "failed": 2}, 0.1, 0), "2 of 2 jobs ended (2 failed), 6.0 a minute"),
        (
            JobCounts({"running": 2}, 1 / 3600, 7199),
            "0 of 2 jobs ended (2 running), 1.0 an hour, about 2 h 0 min left",
        ),
    ],
)
def test_counts_in_words(counts, text):
    assert str(counts) == text


def test_a_log_gets_a_line_now_and_then_and_the_last_one(monkeypatch, capsys):
    now = 0
    monkeypatch.setattr(time, "monotonic", lambda: now)
    progress = Progress()
    for now in range(100):
        ended = 25 if now > 95 else min(now, 20)
        progress.jobs(JobCounts({"idle": 25 - ended, "succeeded": ended}))
    seconds = [float(line[1:6]) for line in capsys.readouterr().err.splitlines()]
    assert seconds == [0, 10, 20, 80, 96]


def test_a_log_counts_many_nodes_and_names_those_left_behind(capsys):
    progress = Progress()
    for doing in ("installing", "configuring", "done"):
        for number in range(1000):
            if number != 7 or doing == "installing":
                progress.step(f"n{number}", doing)
    progress.note("next")
    progress.close()
    lines = [line[9:] for line in capsys.readouterr().err.splitlines()]
    assert lines[:32] == [f"n{number}: installing" for number in range(32)]
    assert lines[-2:] == ["999 nodes: done; n7: installing", "next"]
    assert len(lines) < 40


def test_a_log_gets_the_count_while_nothing_more_happens(monkeypatch, capsys):
    monkeypatch.setattr("kiso_htcondor.base.progress._TALLY_SECONDS", 0.01)
    progress, said = Progress(), ""
    for number in range(33):
        progress.step(f"n{number}", "installing")
    deadline = time.monotonic() + 60
    while "33 nodes: installing" not in (said := said + capsys.readouterr().err):
        assert time.monotonic() < deadline, said
        time.sleep(0.01)


def test_a_board_counts_the_nodes_that_it_has_no_room_for():
    board = Board(str)
    for number in range(100):
        board.step(f"n{number}", "done" if number % 2 else "installing")
    assert board._rows(10)[-1] == ("and 90 more", "50 nodes: done; 40 nodes: installing", "")


def test_a_cause_that_many_nodes_share_is_told_once():
    many = [
        Finding("no answer", "Start it.", node=f"n{number}", code="unreachable")
        for number in range(9)
    ]
    other = Finding("the disk is full", "Free it.", node="full", code="disk_full")
    error = PoolError([many[0], other, *many[1:]])
    assert str(error) == (
        f"{many[0]}\n  the same on 8 more nodes: n1, n2, n3, n4, n5, n6, n7, n8\n{other}"
    )
    assert len(error.findings) == 10
    assert str(PoolError(many[:8])) == "\n".join(map(str, many[:8]))


def test_a_terminal_gets_the_counts():
    assert COUNTS in screen_of(f"{AT_WORK}    input()", COUNTS)


def test_a_notebook_gets_one_display_a_table_and_no_traceback(tmp_path, monkeypatch):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    example = CHECKOUT / "examples/distributed/experiment.yml"
    sources = [
        AT_WORK,
        f"from kiso_htcondor import Deployment\nDeployment({str(example)!r}).plan()",
        "Deployment('missing.yml').up()",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    nbclient.execute(notebook, cwd=tmp_path, allow_errors=True)

    [progress], [plan], [error] = (cell.outputs for cell in notebook.cells)
    html = progress.data["text/html"]
    assert "&lt;b&gt;a note" in html
    assert f'<progress value="1" max="4"></progress> {COUNTS}' in html
    assert "uploading" not in html
    assert plan.data["text/html"].count("<tr>") == 5
    assert plan.data["text/plain"].startswith("NODE ")
    [shown] = error.traceback
    assert shown.startswith("InputError: missing.yml: cannot read the file")
