import calendar
import time
from collections import Counter
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kiso_htcondor.accounting import JobLog, read_zone
from kiso_htcondor.accounting.causes import group_by_cause
from kiso_htcondor.base.errors import StepError
from kiso_htcondor.remote.channel import Result
from tests.stand_ins.event_log import START, event, exited, held, started, submitted, sweep
from tests.unit.accounting.odd_jobs import ENDINGS, FOLDER, LOCATOR, ZONES, endings, job_log_of


def fed(*events, **options):
    job_log = JobLog(**options)
    job_log.feed(b"".join(events))
    return job_log


@pytest.mark.parametrize("version", ZONES)
def test_real_logs_tell_how_each_job_ended(version):
    job_log = job_log_of(version)

    judged = {"5.0": ("failed", 0, None, ["succeeded"])}
    assert endings(job_log.jobs.values()) == ENDINGS | judged
    assert +job_log.counts == Counter(job.state for job in job_log.jobs.values())
    assert (job_log.unreadable, job_log.materializing) == (0, set())
    assert {(a.node, a.site) for j in job_log.jobs.values() for a in j.attempts} == {
        ("node-1", "far")
    }
    assert job_log.jobs["5.0"].cause == "its POST script ended with exit code 1"
    assert job_log.jobs["10.0"].cause == "signal 9 (SIGKILL)"
    assert "vacate" in job_log.jobs["3.0"].attempts[0].cause
    assert "missing<b>.txt" in job_log.jobs["12.0"].cause
    assert job_log.jobs["12.0"].hold_code == 12
    assert [(a.id, a.exit_code) for a in job_log.jobs["7.0"].attempts] == [("4.0", 1), ("7.0", 0)]
    row = job_log.jobs["8.0"].row()
    assert (row.submitted, row.seconds) == ("2026-12-25T20:33:28Z", 2)
    assert (row.request_cpus, row.request_memory_mb, row.used_memory_mb) == (1, 64, None)


@pytest.mark.parametrize("version", ZONES)
@given(size=st.integers(1, 900))
def test_any_chunks_give_the_same_jobs_and_true_counts(version, size):
    log = (FOLDER / version / "jobs.events").read_bytes().replace(b"missing", "é雪".encode())
    job_log = JobLog(LOCATOR)
    for start in range(0, len(log), size):
        job_log.feed(log[start : start + size])
        assert +job_log.counts == Counter(job.state for job in job_log.jobs.values())
    assert job_log.jobs == fed(log, locator=LOCATOR).jobs


def test_an_event_counts_only_once_it_is_whole_and_logs_do_not_mix():
    job_log, end = fed(submitted("1.0"), started("1.0")), exited("1.0", code=30)

    job_log.feed(end[:-2])
    job_log.feed(submitted("2.0"), "other")
    assert [job.state for job in job_log.jobs.values()] == ["running", "idle"]
    job_log.feed(end[-2:])
    assert (job_log.jobs["1.0"].state, job_log.jobs["1.0"].exit_code) == ("failed", 30)


@pytest.mark.parametrize("early", [True, False])
def test_a_resumed_job_inherits_attempts_but_not_their_result(early):
    job_log = fed(submitted("1.4"), started("1.4"), exited("1.4", code=3))
    steps = [lambda: job_log.supersede("1.4", "2.4"), lambda: job_log.feed(submitted("2.4"))]
    for step in steps if early else reversed(steps):
        step()
    job_log.feed(event(9, "1.4", START, "Job was aborted."))

    assert endings(job_log.jobs.values()) == {"2.4": ("idle", None, None, ["failed"])}
    assert (job_log.jobs["2.4"].node, +job_log.counts) == (None, {"idle": 1})


def test_nodes_of_one_name_in_two_dags_are_two_jobs():
    job_log = JobLog()
    job_log.feed(submitted("1.0", dag_node="A"), "outer")
    job_log.feed(submitted("2.0", dag_node="A"), "inner")
    assert list(job_log.jobs) == ["1.0", "2.0"]


def test_losses_holds_and_releases():
    lost = event(24, "1.0", START + 9, "Job reconnection failed\n    Job disconnected too long")
    job_log = fed(submitted("1.0"), started("1.0"), lost)
    job = job_log.jobs["1.0"]
    assert (job.state, job.attempts[0].cause) == ("idle", "Job disconnected too long")

    job_log.feed(
        held("1.0", "by hand", START + 60) + event(13, "1.0", START + 61, "Job was released.")
    )
    assert (job.state, job.cause) == ("idle", None)

    job_log.feed(started("1.0", START + 70) + started("1.0", START + 80))
    job_log.feed(
        held("1.0", "too big", START + 90) + event(9, "1.0", START + 99, "Job was aborted.")
    )
    assert [attempt.outcome for attempt in job.attempts] == ["lost", "lost", "held"]
    assert (job.state, job.cause) == ("removed", "removed while held: too big")


def test_a_damaged_log_is_never_a_success():
    torn = exited("1.0")[:50] + submitted("2.0")
    job_log = fed(submitted("1.0"), started("1.0"), torn, b"\0\0\xff\n...\n", submitted("3.0"))
    assert (job_log.unreadable, +job_log.counts) == (2, {"failed": 1, "idle": 1})


def test_a_log_in_xml_is_refused():
    with pytest.raises(StepError, match="log_xml"):
        fed(b'<c>\n    <a n="MyType"><s>SubmitEvent</s></a>\n</c>\n')


def test_the_hour_that_comes_twice_is_read_by_its_order():
    def wall(hour, minute):
        return calendar.timegm((2026, 11, 1, hour, minute, 0))

    events = started("1.0", wall(1, 50)), submitted("2.0", wall(1, 49)), exited("1.0", wall(1, 10))
    job_log = fed(*events, zone=ZoneInfo("America/Chicago"))

    assert job_log.jobs["2.0"].row().submitted == "2026-11-01T06:49:00Z"
    assert job_log.jobs["1.0"].seconds == 20 * 60


@pytest.mark.parametrize(
    ("form", "offset"),
    [("%Y-%m-%d %H:%M:%S.250Z", 0.25), ("%Y-%m-%dT%H:%M:%SZ", 0), ("%m/%d %H:%M:%S", -9 * 3600)],
)
def test_the_other_forms_of_a_time(form, offset):
    moment = int(time.time()) - 30 * 86400
    log = f"000 (001.000.000) {time.strftime(form, time.gmtime(moment))} Job submitted\n...\n"
    assert fed(log.encode(), zone=ZoneInfo("Asia/Tokyo")).jobs["1.0"].submitted == moment + offset


@pytest.mark.parametrize(("file", "hour"), [("/usr/share/zoneinfo/Asia/Tokyo", "05"), (None, "14")])
def test_the_zone_is_the_nodes(file, hour):
    class Node:
        def run(self, _):
            return Result(0, Path(file).read_bytes(), b"") if file else Result(1, b"", b"missing")

    job = fed(submitted("1.0"), zone=read_zone(Node())).jobs["1.0"]
    assert job.row().submitted == f"2026-09-21T{hour}:13:20Z"


def test_holds_that_differ_only_in_their_slot_share_a_cause_and_exit_codes_do_not():
    job_log = fed(*sweep(400, 5), exited("2.0", code=4))
    groups = [(len(g), g[0].cause[:14]) for g in group_by_cause(job_log.jobs.values())]
    assert groups == [(20, "exit code 3"), (4, "Transfer outpu"), (1, "exit code 4")]


def requeued(job, code):
    ending = f"(1) Job terminated and was requeued\n\t(1) Normal termination (return value {code})"
    return event(4, job, START, f"Job was evicted.\n\t{ending}")


def test_a_job_succeeds_with_its_own_success_exit_code_and_no_other():
    job_log = JobLog()
    job_log.success_codes = {"1.0": 3, "1.1": 3}
    job_log.feed(exited("1.0", code=3) + exited("1.1", code=0) + exited("1.2", code=3))

    assert [(job.state, job.cause) for job in job_log.jobs.values()] == [
        ("succeeded", None),
        ("failed", "exit code 0 (its `success_exit_code` is 3)"),
        ("failed", "exit code 3"),
    ]


def test_what_only_the_queue_tells_may_come_after_the_events():
    job_log = fed(exited("1.0", code=3), submitted("2.0"), started("3.0"))
    job_log.found_success_code(job_log.jobs["1.0"], 3)
    job_log.found_on_hold(["2.0", "3.0", "4.0"])

    assert job_log.jobs["1.0"].last.outcome == "succeeded"
    assert +job_log.counts == {"succeeded": 1, "held": 1, "running": 1}


def test_a_job_that_was_submitted_on_hold_is_held_until_it_is_released():
    job_log = JobLog()
    job_log.submitted_on_hold = {"1.0", "1.1"}
    job_log.feed(submitted("1.0") + submitted("1.1"))
    assert (+job_log.counts, job_log.jobs["1.0"].hold_code) == ({"held": 2}, 15)

    job_log.feed(event(13, "1.0", START, "Job was released."))
    assert +job_log.counts == {"held": 1, "idle": 1}


def test_attempts_know_their_submission_and_its_failures_are_counted():
    job_log = JobLog()
    job_log.submission = 1
    job_log.feed(submitted("1.0", dag_node="A") + (started("1.0") + requeued("1.0", 4)) * 2)
    job_log.feed(started("1.0") + exited("1.0", code=5) + submitted("2.0", dag_node="A"))
    assert [attempt.exit_code for attempt in job_log.failed_attempts] == [4, 4, 5]

    job_log.feed(started("2.0") + exited("2.0", code=6))
    job_log.submission = 2
    job_log.feed(submitted("3.0", dag_node="A") + started("3.0"))
    [job] = job_log.jobs.values()
    assert (job.row().submission, job_log.failed_attempts) == (2, [])
    assert [attempt.submission for attempt in job.attempts] == [1, 1, 1, 1, 2]


def post_script(job, code):
    ending = f"(1) Normal termination (return value {code})"
    return event(16, job, START, f"POST Script terminated.\n\t{ending}\n    DAG Node: A")


@pytest.mark.parametrize(("code", "state"), [(0, "succeeded"), (1, "failed")])
def test_a_post_script_has_the_last_word_on_every_job_of_its_node(code, state):
    job_log = fed(*(submitted(f"4.{n}", dag_node="A") for n in range(2)), submitted("5.0"))
    job_log.feed(exited("4.0", code=3) + exited("4.1") + exited("5.0", code=3))

    job_log.feed(post_script("4.0", code))
    assert [(job.state, job.exit_code) for job in job_log.jobs.values()] == [
        *((state, 3), (state, 0), ("failed", 3))
    ]
    assert +job_log.counts == Counter([state, state, "failed"])


@pytest.mark.parametrize(
    ("reason", "state"),
    [
        ("Removed by DAGMan (by user a)", "succeeded"),
        ("removed because <OtherJobRemoveRequirements = DAGManJobId =?= 2> fired", "succeeded"),
        ("via condor_rm (by user a)", "removed"),
    ],
)
def test_a_service_node_succeeds_if_it_is_removed_as_its_dag_is_done(reason, state):
    removal = event(9, "1.0", START, f"Job was aborted.\n\t{reason}")
    job_log = fed(submitted("1.0", dag_node="S"), started("1.0"), removal)
    assert +job_log.counts == {"removed": 1}
    job_log.found_dag_done(job_log.jobs["1.0"])
    assert endings(job_log.jobs.values()) == {"1.0": (state, None, None, [state])}
