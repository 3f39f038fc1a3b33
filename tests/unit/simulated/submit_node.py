"""A submit node whose programs are the real ones, and whose schedd replays what real ones did.

Its events and ads are those in tests/unit/accounting/captured, under new ids. Its dry run is what
condor_submit 25.7.2 wrote for JOB. Time passes only when someone sleeps.
"""

import importlib
import json
import os
import re
from collections import defaultdict
from dataclasses import fields
from pathlib import Path
from subprocess import CompletedProcess

from kiso_htcondor.base.errors import UnreachableError
from kiso_htcondor.condor.records import FinishedJob
from kiso_htcondor.on_node.errors import ToolError
from kiso_htcondor.remote.host import Host, ProgramError
from tests.unit.accounting.odd_jobs import FOLDER

JOB = """\
executable = work.sh
arguments = $(Process)
output = out.$(Process)
error = err.$(Process)
queue 3
"""
# The captured clusters, by what became of their one job.
EVICTED_ONCE, REMOVED, OK, EXITS_3, KILLED, HELD, MADE_LATE = 3, 6, 8, 9, 10, 12, 14
_CAPTURED = FOLDER / "25.14.1"
_DRY_RUN = Path(__file__).parents[1] / "runs/captured/dry_run.ads"
_FIELDS = {column.metadata["ask"]: column.name for column in fields(FinishedJob)}
_ID = re.compile(r"\A(\d+) \((\d+)\.(-?\d+)\.")


def captured_events(log):
    return [f"{event}...\n" for event in (_CAPTURED / log).read_text().split("...\n")[:-1]]


def events_of(captured, cluster, process=0):
    """Those of a captured job, for another id."""

    def renumbered(found):
        return f"{found[1]} ({cluster:03}.{'-01' if found[3] == '-01' else f'{process:03}'}."

    own = (e for e in captured_events("jobs.events") if int(_ID.match(e)[2]) == captured)
    return [_ID.sub(renumbered, event) for event in own]


class Clock:
    """Stands in for the module `time`."""

    def __init__(self, on_tick):
        self.now, self._on_tick = 1000.0, on_tick

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        before, self.now = self.now, self.now + max(seconds, 1)  # so polls are few
        assert self.now < 5000, "it would wait for ever"
        for _ in range(int(self.now) - int(before)):
            self._on_tick()


class SubmitNode(Host):
    def __init__(self, shell, folder):
        super().__init__(shell)
        self.folder, self.clock = folder, Clock(self.tick)
        self.fates = []  # for each submission to come: its jobs' captured clusters
        self.submitted = []  # the commands
        self.queue = {}  # by id, to its log
        self.pending = []  # one event a second, with its log
        self.refusal, self.dagman_out = None, ""
        self.transforms, self.answers, self.reachable, self.logs_ends = (
            "KisoOutputs KisoLaunch",
            True,
            True,
            True,
        )
        self.failing = {}  # by function, to its error
        self.sent = defaultdict(int)  # how many bytes each function has answered

    def call(self, program, arguments=None, *, function="main", raises=(), **_):
        if not self.reachable:
            raise UnreachableError("it does not answer", "Start it.")
        if function in self.failing:
            raise ProgramError("it failed", "Mend it.", self.failing[function], code="disk_full")
        module = importlib.import_module(f"kiso_htcondor.on_node.{program}")
        answer = json.dumps(getattr(module, function)(**json.loads(json.dumps(arguments))))
        self.sent[function] += len(answer)
        return json.loads(answer)

    def tick(self):
        if self.pending:
            self._log(*self.pending.pop(0))

    def _log(self, log, event):
        number, cluster, process = map(int, _ID.match(event).groups())
        job, ends = f"{cluster}.{process}", number in (5, 9)
        if number == 0 and cluster:
            self.queue[job] = log
        elif ends:
            self.queue.pop(job, None)
            (self.folder / f"out.{process}").write_text(f"by {job}\n")
            if "return value 3" in event:
                (self.folder / f"err.{process}").write_text(f"line {process}: \x1b[1mno luck\n")
        if self.logs_ends or not ends:
            with Path(log).open("a") as file:
                file.write(event)

    def run_tool(self, tool, *arguments, **_):
        status, said = getattr(self, f"_{tool}")(*arguments)
        return CompletedProcess(tool, status, *(("", said) if status else (said, "")))

    def _condor_config_val(self, knob):
        return 0, self.transforms if knob == "JOB_TRANSFORM_NAMES" else ""

    def _condor_submit(self, option, *arguments):
        if option.startswith("-dry-run"):
            ads = _DRY_RUN.read_text().replace("/home/user/kiso-runs/one", str(self.folder))
            count = re.search(r"queue (\d)", (self.folder / "job.sub").read_text())
            if arguments[0] != os.devnull:
                Path(arguments[0]).write_text("\n\n".join(ads.split("\n\n")[: int(count[1])]))
            return 0, ""
        if self.refusal:
            return 1, self.refusal
        cluster, log = self._accept(arguments)
        histories = [events_of(fate, cluster, n) for n, fate in enumerate(self.fates.pop(0))]
        for history in histories:
            self._log(log, history.pop(0))
            self.pending += [(log, event) for event in history]
        return 0, f"{cluster}.0 - {cluster}.{len(histories) - 1}\n"

    def _condor_submit_dag(self, *arguments):
        """DAGMan runs the captured DAG, and then ends as its fate does."""
        cluster, log = self._accept(arguments)
        [fate] = self.fates.pop(0)
        first, *rest = events_of(fate, cluster)
        self._log(log, first)
        with (self.folder / f"{arguments[-1]}.dagman.out").open("a") as file:
            for line in [f"** condor_scheduniv_exec.{cluster}.0", *self.dagman_out.splitlines()]:
                file.write(f"12/25/26 20:33:22 {line}\n")
        nodes = os.environ["_CONDOR_DAGMAN_DEFAULT_NODE_LOG"].replace("@(CLUSTER)", str(cluster))
        if "Failed to parse" not in self.dagman_out:
            self.pending += [(nodes, event) for event in captured_events("nodes.events")]
        self.pending += [(log, event) for event in rest]
        return 0, f"1 job(s) submitted to cluster {cluster}.\n"

    def _accept(self, arguments):
        self.submitted.append(arguments)
        [log] = [word.partition(" = ")[2] for word in arguments if word.startswith("dagman_log")]
        return 19 + len(self.submitted), log

    def _condor_rm(self, _, constraint):
        for job, log in list(self.queue.items()):
            self._log(log, events_of(REMOVED, *map(int, job.split(".")))[-1])
        return 0, f"All jobs matching constraint ({constraint}) have been marked for removal\n"

    def query_lines(self, tool, *query, **_):
        if tool == "condor_q" and not self.answers:
            raise ToolError(tool, "Error: Can't find address for schedd")
        if "-totals" in query:
            return [str(len(self.queue)), ""]
        if "-limit" in query:
            return [job.partition(".")[2] for job in self.queue][:1]
        columns = query[query.index("-af:t") + 1 :]
        if tool == "condor_q" or not _FIELDS.keys() >= {*columns}:
            return []
        ads = map(json.loads, (_CAPTURED / "jobs.jsonl").read_text().splitlines())
        absent = {column: "undefined" if column.startswith("int(") else "" for column in columns}
        return ["\t".join(str(ad.get(_FIELDS[c], absent[c])) for c in columns) for ad in ads]
