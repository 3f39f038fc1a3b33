"""The cases that tests/live/living has no pool for."""

import errno
from dataclasses import replace

import pytest

from kiso_htcondor.condor.records import FinishedJob, History, Needs, Shape, Span, StuckJob
from kiso_htcondor.doctor.jobs import diagnose_jobs
from kiso_htcondor.doctor.offers import Match, Offer, Offers
from kiso_htcondor.doctor.queues import Queue
from kiso_htcondor.on_node.matching import clauses
from tests.stand_ins.nodes import make_node

SUBMITTER = make_node("submit-1", "ssh", "10.0.0.1")
SIZES = [(1000, 8, 0, 0), (8000, 1, 0, 0)]


def job(cluster=7, process=0, overdue=False, **needs):
    return Shape(Needs(**needs), [Span(cluster, process, process, 1)], overdue, f"{needs}")


def held(code, subcode, reason, process=0, cluster=7, **attributes):
    hold = {"hold_code": code, "hold_subcode": subcode, "hold_reason": reason}
    return StuckJob(cluster, process, folder="/home/a", **hold, **attributes)


def diagnose(jobs=(), history=(), match=None, sizes=SIZES, jobs_run=False, cut_short=False):
    idle = [each for each in jobs if isinstance(each, Shape)]
    queue = Queue(
        [each for each in jobs if isinstance(each, StuckJob)],
        idle,
        history=History(history, cut_short),
        offers=Offers(Offer(sizes=sizes, jobs_run=jobs_run)),
        matches={(shape.ad, ""): match for shape in idle if match},
    )
    return diagnose_jobs(SUBMITTER, queue)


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


def test_jobs_that_lie_between_others_are_found_by_their_cause():
    odd = replace(job(request_cpus=9), spans=[Span(7, 1, 99, 50)])
    even = replace(job(request_memory=9000), spans=[Span(7, 0, 98, 50)])
    memory, cpus = diagnose([odd, even])
    among = "ClusterId >= 7 && ClusterId <= 7"
    assert f"-constraint 'JobStatus == 1 && RequestCpus > 8 && {among}' RequestCpus 8" in cpus.fix
    assert "RequestMemory > 8000" in memory.fix


CLUSTERS = range(1, 301)
NO_FOLDER = "Details: writing to file /home/a/run{}/out: (errno 2) No such file"


@pytest.mark.parametrize(
    ("jobs", "fix"),
    [
        (
            [held(34, 0, "over memory", cluster=n, memory_usage=700 + n) for n in CLUSTERS],
            "condor_qedit -constraint 'JobStatus == 5 && HoldReasonCode =?= 34 && "
            "HoldReasonSubCode =?= 0 && ClusterId >= 1 && ClusterId <= 300' RequestMemory 1300`",
        ),
        (
            [held(12, 2, NO_FOLDER.format(n), cluster=n) for n in CLUSTERS],
            "`mkdir -p /home/a/run1`, then `condor_release 1.0`. Do likewise for the others.",
        ),
        (
            [held(6, 13, "", cluster=n, executable=f"tool{n}") for n in CLUSTERS],
            "chmod +x /home/a/tool1`",
        ),
        ([StuckJob(n, 0, restarting=1) for n in CLUSTERS], "condor_hold -constraint 'NumShadow"),
        ([job(n, request_cpus=8, request_memory=2000 + n) for n in CLUSTERS], "Ask for less"),
    ],
)
def test_many_clusters_with_one_cause_are_one_short_finding_that_counts_them(jobs, fix):
    [finding] = diagnose(jobs)
    assert finding.cause.endswith("for 299 more, in 300 clusters from 1 to 300)")
    assert fix in finding.fix
    assert len(str(finding)) < 1500


def test_many_failures_and_much_waste_are_one_note_each():
    failed = [finished(n, exit_code=n, executable=f"tool{n}") for n in range(1, 101)]
    greedy = [finished(n, request_memory=4000, memory_usage=n) for n in range(101, 201)]
    findings = diagnose(history=[*failed, *greedy])
    assert [finding.job for finding in findings] == ["1.0", "101.0"]
    assert all("for 99 more" in f.cause and "and 95 more that" in f.evidence for f in findings)


def test_requests_that_each_fit_some_slot_but_not_the_same_one():
    [finding] = diagnose([job(request_cpus=8, request_memory=8000)])
    assert "no one slot has all" in finding.cause
    assert finding.evidence == "8000 MB memory, 8 CPUs"


def test_a_pool_without_slots_is_the_cause():
    assert "no execute node" in diagnose([job(request_cpus=9)], sizes=[])[0].cause


@pytest.mark.parametrize(
    ("match", "jobs_run", "overdue", "expected"),
    [
        (Match(True), True, False, ("START policy", True)),
        (Match(False), True, False, ("together", True)),
        (Match(True, awake=True, free=True), True, False, None),
        (Match(True, awake=True, free=True), False, True, ("a free slot would take it", False)),
        (Match(True, awake=True), True, True, ("the pool is busy", False)),
        (Match(True, awake=True), False, False, ("though no job runs", False)),
        (Match(True, awake=True), False, True, ("though no job runs", True)),
    ],
)
def test_an_idle_job_is_judged_by_the_empty_pool(match, jobs_run, overdue, expected):
    findings = diagnose([job(overdue=overdue)], match=match, jobs_run=jobs_run)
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
    ("subcode", "fix"),
    [
        (errno.EACCES, "Run `chmod +x '/home/a/{x}'` where that file is, then"),
        (errno.ENOENT, "Check '/home/a/{x}' and its `#!` line, then run"),
        (errno.ENOEXEC, "Give '/home/a/{x}' a `#!` line, or build it for that node, then run"),
        (errno.EIO, "Mend what the evidence names, then run"),
    ],
)
def test_an_executable_that_cannot_start_is_named_in_the_fix(subcode, fix):
    [finding] = diagnose([held(6, subcode, "Failed to execute", executable="{x}")])
    assert finding.fix == f"{fix} `condor_release 7.0`."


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
        ([finished(1, exit_code=None, signal=11)], {"1.0": "it failed, with signal 11 (SIGSEGV)"}),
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
