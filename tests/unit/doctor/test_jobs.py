"""The cases that tests/live/living/test_doctor.py has no pool for."""

import pytest

from kiso_htcondor.doctor.jobs import diagnose_jobs
from kiso_htcondor.on_node.jobs import QUEUE_FIELDS
from tests.stand_ins.nodes import make_node


def slot(cpus, memory):
    return {
        "TotalSlotCpus": cpus,
        "TotalSlotMemory": memory,
        "State": "Unclaimed",
        "Arch": "X86_64",
    }


def job(cluster=7, process=0, **attributes):
    usual = {"ClusterId": cluster, "ProcId": process, "JobStatus": 1, "MissingFolder": None}
    return dict.fromkeys(QUEUE_FIELDS) | usual | attributes


def diagnose(queue=(), history=(), analysis="", slots=None):
    report = {"queue": queue, "history": history, "analyses": {"7": analysis}, "restarting": []}
    slots = [slot(8, 1000), slot(1, 8000)] if slots is None else slots
    return diagnose_jobs(make_node("submit-1", "ssh", "10.0.0.1"), report, slots)


def test_a_clusters_jobs_share_one_finding_and_one_command():
    many, one = diagnose([job(7, n, RequestCpus=9) for n in (2, 0, 1)] + [job(8, RequestCpus=9)])
    assert (many.job, many.node, one.job) == ("7.0", "submit-1", "8.0")
    assert many.cause.endswith("9, against at most 8 (and so for 2 more of its cluster)")
    assert "`condor_qedit 7 RequestCpus 8`" in many.fix
    assert "`condor_qedit 8.0 RequestCpus 8`" in one.fix


def test_requests_that_each_fit_some_slot_but_not_the_same_one():
    [finding] = diagnose([job(RequestCpus=8, RequestMemory=8000)])
    assert "no one slot has all" in finding.cause
    assert finding.evidence == "8000 MB memory, 8 CPUs"


def test_a_pool_without_slots_is_the_cause():
    assert "no execute node" in diagnose([job(RequestCpus=9)], slots=[])[0].cause


@pytest.mark.parametrize(
    ("analysis", "causes"),
    [
        ("0 are rejected by your job's requirements\n2 reject your job", ["START policy"]),
        ("2 are rejected by your job's requirements\n0 reject your job", ["together"]),
        ("1 are rejected by your job's requirements\n0 reject your job", []),
    ],
)
def test_an_idle_job_is_a_fault_only_if_no_slot_would_take_it(analysis, causes):
    findings = diagnose([job(RequestCpus=1)], analysis=analysis)
    assert all(cause in f.cause for cause, f in zip(causes, findings, strict=True))


@pytest.mark.parametrize(("code", "broken"), [(1, False), (15, False), (99, True)])
def test_a_hold_by_the_user_is_no_fault(code, broken):
    [finding] = diagnose([job(JobStatus=5, HoldReasonCode=code, HoldReason="why")])
    assert (finding.broken, finding.evidence) == (broken, "why")
    assert "`condor_release 7.0`" in finding.fix


@pytest.mark.parametrize(
    ("asked", "peaks", "advice"),
    [(4000, [100, 1000], ["1300"]), (4000, [100, 1001], []), (511, [10], []), (4000, [0], [])],
)
def test_waste_is_judged_by_a_clusters_peak(asked, peaks, advice):
    history = [job(7, n, RequestMemory=asked, MemoryUsage=peak) for n, peak in enumerate(peaks)]
    findings = diagnose(history=history)
    assert [f.fix.split("`")[1] for f in findings] == [f"request_memory = {a}" for a in advice]
    assert not any(finding.broken for finding in findings)
