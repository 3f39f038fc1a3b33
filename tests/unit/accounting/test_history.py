import json
from dataclasses import replace

import pytest

from kiso_htcondor.accounting.history import HistoryReader, history_gap, read_post_scripts
from kiso_htcondor.accounting.locator import Locator
from kiso_htcondor.base.errors import StepError
from kiso_htcondor.condor.records import History, JobAd
from kiso_htcondor.condor.schedd import Schedd
from tests.stand_ins.shell import ShellNode
from tests.unit.accounting.odd_jobs import ENDINGS, FOLDER, LOCATOR, ZONES, endings, job_log_of


def accounts(version, name):
    lines = (FOLDER / version / f"{name}.jsonl").read_text().splitlines()
    return [JobAd(**json.loads(line)) for line in lines]


@pytest.mark.parametrize("version", ZONES)
def test_the_history_agrees_with_the_event_log(version):
    reader = HistoryReader(LOCATOR, "old")
    jobs = reader.read(accounts(version, "jobs"), accounts(version, "attempts"), {})

    # It has DAGMan itself, and no word of a POST script.
    more = {"2.0": ("failed", 1, None, ["failed"]), "5.0": ("succeeded", 0, None, ["succeeded"])}
    assert endings(jobs) == ENDINGS | more
    assert reader.forgotten_attempts == 0
    logged = job_log_of(version).jobs
    for job in (job for job in jobs if job.id in ENDINGS):
        for key in ("cause", "node", "site", "submitted", "started", "ended", "request_memory_mb"):
            assert getattr(job.row(), key) == getattr(logged[job.id].row(), key), (job.id, key)


@pytest.mark.parametrize("version", ZONES)
def test_run_report_status_and_doctor_agree_on_which_jobs_failed(version):
    """Of those that are no DAG's: `status` and `doctor` count a DAG as one."""
    ads = [ad for ad in accounts(version, "jobs") if not (ad.dag_node or ad.is_dag)]
    by_run = [job for job in job_log_of(version).jobs.values() if not job.dag_node]
    by_report = HistoryReader(LOCATOR, "old").read(ads, [], {})
    by_status = {job.id for job in History([ad for ad in ads if ad.status == 4]).failures}

    assert by_status == {"9.0", "10.0", "11.0"}
    for jobs in (by_run, by_report):
        assert {job.id for job in jobs if job.state == "failed"} == by_status


def test_attempts_that_htcondor_forgot_are_counted_and_the_last_is_kept():
    reader = HistoryReader(Locator(), "old", "submit-2#")
    jobs = {job.id: job for job in reader.read(accounts("23.9.6", "jobs"), [], {})}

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
    [job] = HistoryReader(Locator(), "new").read([running], [first], {})

    assert endings([job]) == {"11.0": ("running", None, None, ["failed", "running"])}
    assert job.row().arguments == "job.sh --token [secret]"


def test_an_unreadable_history_is_not_an_empty_one(tmp_path):
    node = ShellNode(tmp_path, condor_q="", condor_history="echo denied >&2; exit 1")
    with pytest.raises(StepError, match="history cannot be read"):
        Schedd(node).every_job()


def ended(cluster, process=0, **more):
    facts = {"status": 4, "exit_code": 0, "status_since": cluster, "claimed": 1, "started": 1}
    return JobAd(cluster, process, **facts | more)


def test_the_history_judges_as_a_run_does():
    node = {"parent_dag": 1, "success_code": 3}
    past = [
        ended(2, exit_code=3, success_code=3),
        ended(3, exit_code=0, success_code=3),
        ended(4, exit_code=3, dag_node="takes only 0", **node),
        ended(5, exit_code=None, status=3, reason="Removed by DAGMan", dag_node="service", **node),
        ended(6, is_placeholder=1),
        ended(1, nodes_not_done=0),
        ended(7, nodes_not_done=1),
        ended(8, exit_code=None, status=3, reason="DAG Abort", dag_node="cut off", parent_dag=7),
    ]
    jobs = HistoryReader(Locator(), "old").read(past, [], {})

    states = ["succeeded", "failed", "failed", *["succeeded"] * 3, "removed"]
    assert [job.state for job in jobs] == states
    assert [job.last.outcome for job in jobs] == [job.state for job in jobs]
    assert [account.failed for account in past[:4]] == [False, True, True, False]


@pytest.mark.parametrize("version", ZONES)
def test_post_scripts_are_read_from_dagmans_log(version, tmp_path):
    logs = {4: str(tmp_path / "gone.log"), 5: str(FOLDER / version / "nodes.events")}
    past = [replace(a, nodes_log=logs.get(a.cluster, "")) for a in accounts(version, "jobs")]
    post_scripts = read_post_scripts(ShellNode(tmp_path), past)
    jobs = {job.id: job for job in HistoryReader(LOCATOR, "old").read(past, [], post_scripts)}

    assert post_scripts == {5: (1, None)}
    assert jobs["5.0"].cause == job_log_of(version).jobs["5.0"].cause


@pytest.mark.parametrize(
    ("past", "gap"),
    [
        ([], None),
        ([ended(1, is_placeholder=1), ended(4), ended(4, 1, is_placeholder=1), ended(4, 2)], None),
        ([ended(1, status=5), ended(2)], None),
        (
            [ended(1, n) for n in (7, 9)],
            "at least 8 job(s) of the clusters that it has are missing",
        ),
        ([ended(1, status=5), ended(9)], "it has nothing of 7 earlier cluster(s)"),
        ([ended(2, status_since=99), ended(9)], "it has nothing of 7 earlier cluster(s)"),
    ],
)
def test_the_ids_tell_what_the_history_has_lost(past, gap):
    assert history_gap(past) == gap
