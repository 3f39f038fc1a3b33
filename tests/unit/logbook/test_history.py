import json
from dataclasses import replace

import pytest

from kiso_htcondor.condor.records import Account
from kiso_htcondor.condor.schedd import Schedd
from kiso_htcondor.errors import StepError
from kiso_htcondor.logbook.history import HistoryReader
from kiso_htcondor.logbook.places import Places
from tests.stand_ins.shell import ShellNode
from tests.unit.logbook.odd_jobs import ENDINGS, FOLDER, PLACES, ZONES, book_of, endings


def accounts(version, name):
    lines = (FOLDER / version / f"{name}.jsonl").read_text().splitlines()
    return [Account(**json.loads(line)) for line in lines]


@pytest.mark.parametrize("version", ZONES)
def test_the_history_agrees_with_the_event_log(version):
    reader = HistoryReader(PLACES, "old")
    jobs = reader.read(accounts(version, "jobs"), accounts(version, "attempts"))

    # It has DAGMan itself, and no word of a POST script.
    more = {"2.0": ("failed", 1, None, ["failed"]), "5.0": ("succeeded", 0, None, ["succeeded"])}
    assert endings(jobs) == ENDINGS | more
    assert reader.forgotten_attempts == 0
    logged = book_of(version).jobs
    for job in (job for job in jobs if job.id in ENDINGS):
        for key in ("cause", "node", "site", "submitted", "started", "ended", "request_memory_mb"):
            assert getattr(job.row(), key) == getattr(logged[job.id].row(), key), (job.id, key)


def test_attempts_that_htcondor_forgot_are_counted_and_the_last_is_kept():
    reader = HistoryReader(Places(), "old", "submit-2#")
    jobs = {job.id: job for job in reader.read(accounts("23.9.6", "jobs"), [])}

    assert reader.forgotten_attempts == 2
    row = jobs["submit-2#11.0"].row()
    assert (row.cluster, row.exit_code, row.attempts, row.node, row.site) == (
        11,
        3,
        1,
        "old",
        "lab",
    )


def test_a_running_job_does_not_show_its_earlier_exit_code_or_a_secret():
    first, second = (a for a in accounts("25.14.1", "attempts") if a.cluster == 11)
    running = replace(second, status=2, stopped=None, exits=1, arguments="--token abc")
    [job] = HistoryReader(Places(), "new").read([running], [first])

    assert endings([job]) == {"11.0": ("running", None, None, ["failed", "running"])}
    assert job.row().arguments == "job.sh --token [secret]"


def test_an_unreadable_history_is_not_an_empty_one(tmp_path):
    node = ShellNode(tmp_path, condor_q="", condor_history="echo denied >&2; exit 1")
    with pytest.raises(StepError, match="history cannot be read"):
        Schedd(node).every_job()


def test_a_history_is_cut_once_it_has_all_the_old_files_that_it_keeps(tmp_path):
    node = ShellNode(
        tmp_path, condor_config_val=f'[ "$1" = HISTORY ] && echo {tmp_path}/h || echo 2'
    )
    for day in (1, 2):
        assert not Schedd(node).history_is_cut()
        (tmp_path / f"h.2026010{day}T000000").touch()
    assert Schedd(node).history_is_cut()
