"""The cases that tests/live/living has no pool for."""

from dataclasses import replace

import pytest

from kiso_htcondor.condor.ads import Ad
from kiso_htcondor.condor.records import FinishedJob, History, StuckJob
from kiso_htcondor.doctor.idle_jobs import Capacity
from kiso_htcondor.doctor.jobs import diagnose_jobs
from kiso_htcondor.doctor.queues import Match, Queue
from kiso_htcondor.on_node.matching import clauses
from tests.stand_ins.nodes import make_node


def slot(cpus, memory):
    return Ad(total_cpus=cpus, total_memory=memory, state="Claimed")


def job(cluster=7, process=0, **attributes):
    return StuckJob(cluster, process, **{"status": 1, "folder": "/home/a", **attributes})


def held(code, subcode, reason, process=0, **attributes):
    return job(
        7, process, status=5, hold_code=code, hold_subcode=subcode, hold_reason=reason, **attributes
    )


def diagnose(queue=(), history=(), match=None, slots=None, jobs_run=False, cut_short=False):
    matches = {each.shape: match for each in queue if match}
    slots = [slot(8, 1000), slot(1, 8000)] if slots is None else slots
    return diagnose_jobs(
        make_node("submit-1", "ssh", "10.0.0.1"),
        Queue(queue, history=History(history, cut_short), matches=matches),
        Capacity.of(slots, jobs_run=jobs_run),
    )


def test_jobs_with_one_cause_share_one_finding_and_one_command():
    [finding] = diagnose([job(7, n, request_cpus=9) for n in range(3)])
    assert (finding.job, finding.node) == ("7.0", "submit-1")
    assert finding.cause.endswith("9, against at most 8 (and so for 2 more of its cluster)")
    assert "`condor_qedit 7 RequestCpus 8`" in finding.fix


def test_a_fix_names_no_job_that_has_another_cause():
    too_wide = [job(7, 0, request_cpus=9), job(7, 1, request_cpus=10), job(8, request_cpus=9)]
    cpus, memory = diagnose([*too_wide, job(7, 2, request_memory=9000)])
    assert cpus.cause.endswith("(and likewise for 2 more, in clusters 7, 8)")
    assert "`condor_qedit 7.0 7.1 8.0 RequestCpus 8`" in cpus.fix
    assert "`condor_qedit 7.2 RequestMemory 8000`" in memory.fix


def test_requests_that_each_fit_some_slot_but_not_the_same_one():
    [finding] = diagnose([job(request_cpus=8, request_memory=8000)])
    assert "no one slot has all" in finding.cause
    assert finding.evidence == "8000 MB memory, 8 CPUs"


def test_a_pool_without_slots_is_the_cause():
    assert "no execute node" in diagnose([job(request_cpus=9)], slots=[])[0].cause


@pytest.mark.parametrize(
    ("match", "jobs_run", "waited", "expected"),
    [
        (Match(2, 0, 0), True, 0, ("START policy", True)),
        (Match(0, 0, 0), True, 0, ("together", True)),
        (Match(1, 1, 1), True, 0, None),
        (Match(1, 1, 1), False, 999, ("a free slot would take it", False)),
        (Match(1, 1, 0), True, 999, ("the pool is busy", False)),
        (Match(1, 1, 0), False, 0, ("though no job runs", False)),
        (Match(1, 1, 0), False, 999, ("though no job runs", True)),
    ],
)
def test_an_idle_job_is_judged_by_the_empty_pool(match, jobs_run, waited, expected):
    findings = diagnose([job(seconds_in_status=waited)], match=match, jobs_run=jobs_run)
    assert [(expected[0] in f.cause, f.broken) for f in findings] == (
        [(True, expected[1])] if expected else []
    )


def test_what_was_not_looked_at_is_said():
    idle, history = diagnose([job(n) for n in range(30)], cut_short=True)
    assert "was not analysed (and so for 29 more" in idle.cause
    assert "only the last 2000 finished jobs" in history.cause


@pytest.mark.parametrize(
    ("expression", "parts"),
    [
        ("((a) && (b || c)) && (f(d && e) > 1)", ["a", "b || c", "f(d && e) > 1"]),
        ("(a && b) || (c)", ["(a && b) || (c)"]),
        ("a && b ? c : d", ["a && b ? c : d"]),
        ("a =?= 1 && b", ["a =?= 1", "b"]),
        (r'a == "x\" && (" && b', [r'a == "x\" && ("', "b"]),
    ],
)
def test_requirements_are_split_only_where_all_must_hold(expression, parts):
    assert clauses(expression) == parts


@pytest.mark.parametrize(("code", "broken"), [(1, False), (15, False), (99, True)])
def test_a_hold_by_the_user_is_no_fault(code, broken):
    [finding] = diagnose([held(code, 0, "why")])
    assert (finding.broken, finding.evidence) == (broken, "why")
    assert "`condor_release 7.0`" in finding.fix


@pytest.mark.parametrize(
    ("code", "detail", "cause"),
    [
        (12, "reading from file /x/dir_9/input_stats.csv", "write its output input_stats.csv"),
        (12, "reading from file /x/dir_9/scratch/a/memory", "did not write its output a/memory"),
        (12, "writing to file /home/a/input/r", "the folder /home/a/input for its log or output"),
        (13, "reading from file /home/a/output.txt", "input file /home/a/output.txt is missing"),
    ],
)
def test_a_hold_is_judged_by_its_code_not_by_a_files_name(code, detail, cause):
    [finding] = diagnose([held(code, 2, f"Details: {detail}: (errno 2) No such file")])
    assert cause in finding.cause


@pytest.mark.parametrize(
    ("asked", "used", "cpus", "advice"),
    [
        (1000, 2000, 1, "RequestMemory 2600`, or more"),
        (7000, 7000, 1, "RequestMemory 8000`, the most"),
        (8000, 7990, 1, "No slot is large enough"),
        (900, 1100, 8, "needs over 1100 MB, and the largest has 1000 MB"),
    ],
)
def test_memory_advice_fits_a_slot(asked, used, cpus, advice):
    first = held(34, 0, "over memory", request_memory=asked, request_cpus=cpus, memory_usage=1)
    [finding] = diagnose([first, replace(first, process=1, memory_usage=used)])
    assert advice in finding.fix


def finished(cluster, process=0, **attributes):
    usual = {"universe": 5, "exit_code": 0, "executable": "/home/a/job.sh"}
    return FinishedJob(cluster, process, **usual | attributes)


@pytest.mark.parametrize(
    ("history", "failed"),
    [
        ([finished(1, exit_code=3)], {"1.0": "it failed, with exit code 3"}),
        ([finished(1, exit_code=None, signal=11)], {"1.0": "it failed, with signal 11"}),
        ([finished(1, exit_code=3, success_code=3)], {}),
        ([finished(2), finished(1, exit_code=3)], {}),
        ([finished(1, 1), finished(1, exit_code=3)], {"1.0": "it failed, with exit code 3"}),
        ([finished(2, exit_code=3), finished(1)], {"2.0": "it failed, with exit code 3"}),
        (
            [finished(1, exit_code=1, failed_nodes=2), finished(2, exit_code=3, parent_dag=1)],
            {"1.0": "this DAG failed in 2 node(s)"},
        ),
    ],
)
def test_a_failure_is_a_note_until_a_later_try_succeeds(history, failed):
    findings = diagnose(history=history)
    assert {finding.job: finding.cause for finding in findings} == failed
    assert not any(finding.broken for finding in findings)


@pytest.mark.parametrize(
    ("asked", "peaks", "advice"),
    [(4000, [100, 1000], ["1300"]), (4000, [100, 1001], []), (511, [10], []), (4000, [0], [])],
)
def test_waste_is_judged_by_a_clusters_peak(asked, peaks, advice):
    history = [finished(7, n, request_memory=asked, memory_usage=mb) for n, mb in enumerate(peaks)]
    findings = diagnose(history=history)
    assert [f.fix.split("`")[1] for f in findings] == [f"request_memory = {a}" for a in advice]
    assert not any(finding.broken for finding in findings)
