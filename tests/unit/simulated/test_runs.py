"""From the upload to the verdict, and again for `resume`, on the simulated submit node."""

import contextlib
import csv
import json
import os
import shutil
import sys
from datetime import timezone
from types import SimpleNamespace
from unittest import mock

import pytest

from kiso_htcondor.base.errors import Finding, InputError, StepError, UnreachableError
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.on_node import dry_run, job_queue, run_records, run_results, run_submit, tools
from kiso_htcondor.on_node.errors import OvertakenError
from kiso_htcondor.remote import host as host_module
from kiso_htcondor.runs.fetch.fetcher import Fetcher
from kiso_htcondor.runs.fetch.shared_folders import SharedFolders
from kiso_htcondor.runs.follow import follower
from kiso_htcondor.runs.follow.stalls import Waiting
from kiso_htcondor.runs.follow.throughput import Throughput
from kiso_htcondor.runs.project.job_file import JobFile
from kiso_htcondor.runs.project.scan import read_folder
from kiso_htcondor.runs.store import events as events_module
from kiso_htcondor.runs.store import run as stored
from kiso_htcondor.runs.store.events import Events
from kiso_htcondor.runs.store.output import Output
from kiso_htcondor.runs.submit.submission import check_nothing_added, submit
from kiso_htcondor.runs.upload import upload
from kiso_htcondor.runs.verdict.recorder import Recorder
from tests.stand_ins.event_log import setup
from tests.stand_ins.shell import ShellNode
from tests.unit.accounting.odd_jobs import LOCATOR
from tests.unit.plan.world import EXECUTE, MANAGER, SUBMIT, World
from tests.unit.simulated.submit_node import (
    EVICTED_ONCE,
    EXITS_3,
    HELD,
    JOB,
    KILLED,
    MADE_LATE,
    OK,
    REMOVED,
    SubmitNode,
    events_of,
)

HELD_JOB = Finding("it is held", "Release it.", node="head", job="20.1", code="job_held")
# As dagman_main.cpp and job.cpp write them.
PARSED = "Parsing 1 dagfiles\nParsing my.dag ...\nDag contains 3 total jobs"
FAILED = f"""{PARSED}
ERROR: the following job(s) failed:
      Node Name: judged
          Error: POST Script failed with status 1
      Node Name: prepared
          Error: PRE Script failed with status 2"""
UNPARSED = "Parsing 1 dagfiles\nERROR: my.dag (line 2): Unknown Job b\nFailed to parse my.dag"


class Laptop:
    """Each method is a command of its own, which knows only the run and its output folder."""

    def __init__(self, tmp_path, node):
        self.node, self.project, self.out = node, tmp_path / "project", tmp_path / "out"
        self.pool = World(tmp_path, {"lab": [[MANAGER, SUBMIT, EXECUTE]]}).pool
        self.examine, self.examined = Waiting, 0
        self.project.mkdir()
        self.write({"job.sub": JOB, "work.sh": "#!/bin/sh\n", "my.dag": "JOB a job.sub NOOP\n"})

    def write(self, files):
        for name, text in files.items():
            (self.project / name).write_text(text)

    def job(self):
        return JobFile(self.project / self.run.record.job, read_folder(self.project, ()))

    def start(self, *fates, name="job.sub", arguments=()):
        folders = str(self.node.folder), str(self.project), "."
        record = stored.RunRecord(name, name == "my.dag", list(arguments), *folders)
        self.run = stored.StoredRun("one", "user", record, self.pool.head, self.node)
        self.node.fates.append(fates)
        upload(self.run, self.job().folder, Progress())
        self.run = submit(self.run, self.job(), self.pool, Progress())

    def fetch(self, *, wait=True):
        run, progress, output = self.run, Progress(), Output(self.out, "one")
        self.events = events = Events(run, LOCATOR, timezone.utc, output)
        live = SimpleNamespace(host=lambda _: self.node)
        shared = SharedFolders(events, output, self.pool, live, progress)
        fetcher = Fetcher(events, output, shared, progress)
        detector = SimpleNamespace(examine=self._examine)
        following = follower.Follower(events, fetcher, detector, progress)
        ending = following.follow(Throughput(progress, lambda: None)) if wait else following.look()
        recorder = Recorder(events, output, self.pool, [self.pool], lambda _: setup(1), progress)
        return recorder.record(ending, following.fetch_all(ending))

    def resume(self, *fates):
        self.node.fates.append(fates)
        upload(self.run, self.job().folder, Progress(), len(self.events.submissions))
        submit(self.run, self.job(), self.pool, Progress(), None, self.events)

    def _examine(self):
        self.examined += 1
        return self.examine()


@pytest.fixture
def node(tmp_path, monkeypatch):
    (tmp_path / "records/one").mkdir(parents=True)
    shell = ShellNode(tmp_path, condor_rm="true")
    node = SubmitNode(lambda: contextlib.nullcontext(shell), tmp_path / "kiso-runs/one")
    node.clock.time = run_submit.time.time  # files have real times
    for module in (follower, stored, run_records, run_submit, job_queue):
        monkeypatch.setattr(module, "time", node.clock)
    for module in (tools, dry_run, run_submit, job_queue):
        monkeypatch.setattr(module, "run_tool", node.run_tool)
    for module in (job_queue, run_results):
        monkeypatch.setattr(module, "query_lines", node.query_lines)
    monkeypatch.setattr(stored, "RUNS_FOLDER", str(tmp_path / "records"))
    monkeypatch.setattr(host_module, "_as", lambda _, command: command)  # `runuser` needs root
    # A program leaves its lock, its folder and its variables to the end of its process.
    monkeypatch.setattr(run_submit, "fcntl", mock.Mock())
    monkeypatch.chdir(tmp_path)
    page = SimpleNamespace(render=lambda *_: "")  # it is slow, and has tests of its own
    monkeypatch.setitem(sys.modules, "kiso_htcondor.accounting.page", page)
    with mock.patch.dict(os.environ):
        yield node


@pytest.fixture
def user(tmp_path, node):
    return Laptop(tmp_path, node)


def states(result):
    return {job.id: job.state for job in result.jobs}


def codes(result):
    return [finding.code for finding in result.findings]


def is_marked(user):
    return run_records.is_fetched(user.node.folder.parents[1] / "records/one")


def test_a_run_that_succeeds_has_every_result_its_record_and_its_mark(user):
    user.start(OK, EVICTED_ONCE, OK)
    early = user.fetch(wait=False)
    assert (early.finished, early.succeeded, early.fetched, is_marked(user)) == (False,) * 4

    result = user.fetch()
    assert (result.succeeded, result.fetched, result.findings) == (True, True, [])
    assert sorted(path.read_text() for path in (user.out / "files").iterdir()) == [
        f"by 20.{n}\n" for n in range(3)
    ]
    with (user.out / "jobs.csv").open() as file:
        rows = [(row["id"], row["arguments"], row["attempts"]) for row in csv.DictReader(file)]
    assert rows == [("20.0", "0", "1"), ("20.1", "1", "2"), ("20.2", "2", "1")]
    [submission] = json.loads((user.out / "run.json").read_text())["submissions"]
    assert (submission["number"], "work.sh" in submission["inputs"]) == (1, True)
    assert is_marked(user)


def test_jobs_with_one_cause_share_a_finding_that_has_their_last_words(user):
    user.start(EXITS_3, KILLED, EXITS_3)
    result = user.fetch()
    assert (result.succeeded, result.fetched) == (False, True)
    exited, killed = result.findings
    assert (exited.job, exited.code, killed.job) == ("20.0", "job_failed", "20.1")
    assert exited.cause == "it failed, with exit code 3 (and so for 1 more: 20.2)"
    assert exited.evidence.endswith("line 0: no luck")
    assert "SIGKILL" in killed.cause


def test_resume_runs_only_what_did_not_succeed_and_keeps_the_attempts(user, node):
    user.start(OK, EXITS_3, REMOVED)
    assert codes(user.fetch()) == ["job_failed", "job_removed"]
    stale = user.events
    user.resume(REMOVED, OK, OK)  # as the `noop_job` is
    assert "kiso_skip_0 = !((member(ProcId, {1,2})))" in node.submitted[1]

    result = user.fetch()
    assert result.succeeded
    assert {job.id: job.attempts for job in result.jobs} == {"20.0": 1, "21.1": 2, "21.2": 2}
    with pytest.raises(OvertakenError):
        submit(user.run, user.job(), user.pool, Progress(), None, stale)
    assert len(node.submitted) == 2


def test_resume_refuses_a_file_that_now_makes_other_jobs(user, node):
    user.start(OK, EXITS_3, OK)
    user.fetch()
    user.write({"job.sub": JOB.replace("queue 3", "queue 2")})
    with pytest.raises(InputError, match=r"job\.sub:5: it now makes 2 jobs, and the run has 3"):
        user.resume()
    with pytest.raises(InputError, match="it now makes 2 jobs"):
        check_nothing_added(user.run, user.job(), Progress(), user.events)
    assert len(node.submitted) == 1


def test_a_stall_ends_the_run_once_it_is_seen_twice_and_resume_removes_the_held_job(user, node):
    user.start(OK, HELD, OK)
    user.examine = lambda: Waiting([HELD_JOB], hopeless=True)
    result = user.fetch()
    assert (result.stalled, result.finished, result.fetched) == (True, False, False)
    assert (codes(result), user.examined, list(node.queue)) == (["job_held"], 2, ["20.1"])

    user.resume(REMOVED, OK, REMOVED)
    assert "20.1" not in node.queue
    assert user.fetch().succeeded


def test_a_wait_that_may_end_is_told_once_and_waited_out(user, node, capsys):
    def examine():
        if user.examined == 4:
            node.pending += [(node.queue["20.1"], event) for event in events_of(OK, 20, 1)[1:]]
        return Waiting([HELD_JOB])

    user.start(OK, HELD, OK)
    user.examine = examine
    assert user.fetch().succeeded
    assert capsys.readouterr().err.count("warning: job 20.1 on head: it is held") == 1


def test_a_queue_that_stays_unreadable_is_an_error_and_never_an_ended_run(user, node):
    user.start(OK, HELD, OK)
    node.answers, user.examine = False, lambda: user.run.schedd().size()
    with pytest.raises(StepError) as raised:
        user.fetch()
    assert (raised.value.code, node.clock.now > 1300) == ("queue_unreadable", True)


def test_a_run_whose_log_has_every_end_needs_no_schedd_but_does_need_its_node(user, node):
    user.start(OK, OK, OK)
    node.answers = False
    assert user.fetch().succeeded
    node.reachable = False
    with pytest.raises(UnreachableError):
        user.fetch()


@pytest.mark.parametrize(("free", "code"), [(0, "disk_full"), (1 << 30, "run_unreadable")])
def test_jobs_that_leave_the_queue_unlogged_have_not_succeeded(user, node, monkeypatch, free, code):
    user.start(OK, OK, OK)
    node.logs_ends = False
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free))
    result = user.fetch()
    assert (result.succeeded, codes(result)) == (False, [code])


def test_jobs_that_a_factory_never_made_fail_the_run(user):
    user.start(MADE_LATE)
    result = user.fetch()
    assert (states(result), codes(result)) == ({"20.0": "succeeded"}, ["job_not_queued"])
    assert not result.succeeded


@pytest.mark.parametrize(("child", "succeeded"), [(OK, True), (EXITS_3, False)])
def test_a_job_that_a_job_submits_belongs_to_the_run(user, node, child, succeeded):
    user.start(OK, OK, OK)
    log = f"{user.run.records}/1/from-20-1.log"
    node.pending[:0] = [(log, event) for event in events_of(child, 30)]
    result = user.fetch()
    assert (result.succeeded, len(result.jobs)) == (succeeded, 4)
    assert user.events.succeeded_places() == ({0, 1, 2} if succeeded else {0, 2})
    if not succeeded:
        user.resume(REMOVED, OK, REMOVED)
        assert user.fetch().succeeded


def test_no_event_comes_twice_unless_its_copy_is_damaged(user, node, monkeypatch):
    monkeypatch.setattr(events_module, "_CHUNK_BYTES", 2000)
    user.start(OK, EVICTED_ONCE, EXITS_3)
    jobs = user.fetch().jobs
    copy = user.out / ".kiso-run/logs/1/jobs.log"
    node.sent.clear()
    assert user.fetch().jobs == jobs
    assert node.sent["watch"] < copy.stat().st_size / 2

    copy.write_text(copy.read_text().replace("return value 3", "return value 0"))
    assert user.fetch().jobs == jobs


def test_a_record_that_was_edited_is_set_aside_and_one_that_was_not_is_left(user):
    user.start(OK, OK, OK)
    user.fetch()
    table = user.out / "jobs.csv"
    written = table.read_text(), table.stat().st_ino
    assert (user.fetch().notes, table.stat().st_ino) == ([], written[1])

    table.write_text("mine")
    assert "set-aside/1/jobs.csv" in user.fetch().notes[0]
    assert (table.read_text(), (user.out / "set-aside/1/jobs.csv").read_text()) == (
        written[0],
        "mine",
    )


def test_a_result_that_does_not_arrive_fails_the_run_and_keeps_the_pool(user, node):
    user.start(OK, OK, OK)
    (node.folder / "all").symlink_to(node.folder.parent)
    result = user.fetch()
    assert (result.succeeded, result.fetched, codes(result)) == (False, False, ["results_missing"])
    assert not is_marked(user)


def test_a_node_that_cannot_note_the_fetch_does_not_fail_the_run(user, node, capsys):
    user.start(OK, OK, OK)
    node.failing["mark_fetched"] = "OSError: [Errno 28] No space left on device"
    assert (user.fetch().succeeded, is_marked(user)) == (True, False)
    assert "`down` will need --force" in capsys.readouterr().err


def test_dagman_judges_a_dag_whatever_became_of_its_nodes(user, node):
    node.dagman_out = PARSED
    user.start(OK, name="my.dag")
    result = user.fetch()
    assert (result.succeeded, states(result)) == (True, {"5.0": "failed", "7.0": "succeeded"})
    user.write({"my.dag": "JOB b job.sub NOOP\n"})
    with pytest.raises(InputError, match="it has changed since the run succeeded"):
        check_nothing_added(user.run, user.job(), Progress(), user.events)


def test_a_failed_dag_names_each_node_once_and_resumes_from_its_own_rescue_file(user, node):
    node.dagman_out = FAILED
    user.start(EXITS_3, name="my.dag", arguments=["-f", "-DoRescueFrom", "1", "-maxjobs", "2"])
    assert [finding.cause for finding in user.fetch().findings] == [
        "its POST script ended with exit code 1",
        "DAG node prepared: PRE Script failed with status 2",
    ]
    assert json.loads((user.out / "run.json").read_text())["succeeded"] is False
    user.resume(OK)
    assert node.submitted[1][2:] == ("-update_submit", "-maxjobs", "2", "my.dag")


def test_a_dag_that_dagman_cannot_parse_is_placed_and_leaves_no_submission(user, node):
    node.dagman_out = UNPARSED
    with pytest.raises(InputError, match=r"my\.dag:2: DAGMan refuses it: .*Unknown Job b"):
        user.start(EXITS_3, name="my.dag")
    assert (node.queue, os.listdir(user.run.records)) == ({}, ["inputs.json"])  # noqa: PTH208


@pytest.mark.parametrize(
    ("name", "files", "words"),
    [
        ("job.sub", {"job.sub": JOB.replace("queue 3", "queue 0")}, "5: it queues no job"),
        ("job.sub", {".kisoignore": "work.sh"}, "1: work.sh is left out of the upload"),
        ("my.dag", {"my.dag": "JOB a job.sub\nJOB b gone.sub\n"}, "2: gone.sub does not exist"),
    ],
)
def test_a_mistake_that_a_dry_run_shows_is_placed_with_nothing_queued(
    user, node, name, files, words
):
    user.write(files)
    with pytest.raises(InputError, match=words):
        user.start(OK, name=name)
    assert not node.submitted


def test_the_first_nodes_of_a_dag_are_tried_before_it_is_queued(user, node):
    user.write({"my.dag": "JOB a job.sub\nJOB b job.sub\nPARENT b CHILD a\n"})
    (user.project / "work.sh").unlink()
    with pytest.raises(InputError, match=r"job\.sub:1: DAG node b: work\.sh does not exist"):
        user.start(OK, name="my.dag")
    assert not node.submitted


def test_a_job_that_could_not_send_all_its_outputs_fails_the_run_and_runs_again(user, node):
    user.start(OK, OK, OK)
    (node.folder.with_name(".one") / "20.1.tar").write_text('{"failure": "No space left"}')
    result = user.fetch()
    [finding] = result.findings
    assert (result.succeeded, result.fetched, is_marked(user)) == (False,) * 3
    assert (finding.code, finding.job) == ("results_missing", "20.1")
    assert user.events.succeeded_places(["20.1"]) == {0, 2}


@pytest.mark.parametrize(
    ("fault", "code"),
    [
        ({"transforms": "Mine"}, "not_set_up"),
        ({"refusal": "ERROR: Can't find address of local schedd"}, "job_not_queued"),
    ],
)
def test_a_fault_of_the_pools_is_not_called_the_users_mistake(user, node, fault, code):
    vars(node).update(fault)
    with pytest.raises(StepError) as raised:
        user.start(OK)
    assert (raised.value.code, node.queue) == (code, {})
