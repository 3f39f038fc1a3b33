"""`--dry-run`: what a run would upload and build, and which of its jobs could never start.

HTCondor parses the job in a folder that has its small files, and empty ones for the rest.
"""

from __future__ import annotations

import base64
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from kiso_htcondor.base.errors import Finding
from kiso_htcondor.base.result import Result
from kiso_htcondor.condor.records import Needs, Shape, Span
from kiso_htcondor.condor.schedd import SHAPES_MATCHED, columns_of, parsed
from kiso_htcondor.doctor.flocking import prospects
from kiso_htcondor.doctor.idle_jobs import explain_idle
from kiso_htcondor.doctor.offers import Offers
from kiso_htcondor.doctor.queues import Queue
from kiso_htcondor.model.experiment import Member
from kiso_htcondor.on_node.pilot_jobs import PILOT_FILE
from kiso_htcondor.on_node.run_folders import top_folder
from kiso_htcondor.plan.launch import OWN_ARCHITECTURE
from kiso_htcondor.runs.context import Context
from kiso_htcondor.runs.environment.prepare import Preparation
from kiso_htcondor.runs.follow.stalls import fits_no_slot
from kiso_htcondor.runs.project.job_file import JobFile
from kiso_htcondor.runs.project.project import Project
from kiso_htcondor.runs.request import Request
from kiso_htcondor.runs.staging import begin, say_about
from kiso_htcondor.runs.store.run import StoredRun
from kiso_htcondor.runs.submit.dry_run import check_dag, dry_run_submit_file, node_trials
from kiso_htcondor.runs.transfer import in_words
from kiso_htcondor.runs.upload import reading

_MOST_REAL_BYTES = 1 << 16


@dataclass(frozen=True)
class Upload:
    folder: str  # that the job is submitted from
    files: int
    bytes: int
    files_to_send: int  # the pool has the others
    bytes_to_send: int
    outside: list[str]  # the files beyond the folder


@dataclass(frozen=True)
class Packages:
    declared_in: str
    python: str
    packages: list[str]  # as NAME==VERSION
    bytes_to_fetch: int


@dataclass(frozen=True)
class Preview(Result):
    upload: Upload
    environment: Packages | None
    job_count: int
    never_start: int
    untried: int  # nodes of a DAG that cannot be tried before their turn
    findings: list[Finding] = field(default_factory=list)

    @property
    def succeeded(self) -> bool:
        return not self.never_start

    @property
    def text(self) -> str:
        return "\n\n".join([*map(str, self.findings), super().text])

    @property
    def summary(self) -> str:
        upload, packages = self.upload, self.environment
        lines = [
            f"Upload: {upload.files} file(s), {in_words(upload.bytes)}, from {upload.folder}. "
            f"The pool lacks {upload.files_to_send} of them, {in_words(upload.bytes_to_send)}."
        ]
        if upload.outside:
            more = f" and {len(upload.outside) - 10} more" if upload.outside[10:] else ""
            lines.append(f"From outside that folder: {', '.join(upload.outside[:10])}{more}.")
        if packages:
            lines.append(
                f"Environment: {len(packages.packages)} package(s) from {packages.declared_in}, "
                f"for Python {packages.python}. "
                f"The pool lacks {in_words(packages.bytes_to_fetch)} of them."
            )
        doubts = [f"{self.never_start} could never start"] if self.never_start else []
        doubts += [f"{self.untried} could not be tried"] if self.untried else []
        verdict = ", of which " + " and ".join(doubts) if doubts else ", and each fits a slot"
        return "\n".join([*lines, f"Jobs: {self.job_count}{verdict}.", "Nothing was queued."])


def preview(context: Context, member: Member, request: Request) -> Preview:
    project, progress = request.project, context.progress
    with context.advising(member, "Nothing was queued."):
        asking = context.offers_meanwhile(member)
        run = begin(context, member, request, [])
        offers, top = asking.result(), top_folder(run.record.folder)
        say_about(request, progress)
        packages, prefixes = None, []
        if request.declaration:
            preparation = Preparation(run, project, request.declaration, progress)
            packages = _packages(preparation, offers, request.declaration.path.name)
            # Which programs it would have is not known, but no package's is called `work.sh`.
            likely = [n for n in project.programs if not re.search(r"\.[a-zA-Z]+$", n)]
            prefixes = [(f"{top}/.environment", likely)]
        upload = _upload(context, run, project)
        project.relocate(run.record.folder, prefixes)
        run = replace(run, record=replace(run.record, moved_arguments=project.job.arguments))
        programs = [f"{prefix}/bin/{name}" for prefix, names in prefixes for name in names]
        try:
            run.call(
                "trial_folder",
                "main",
                folder=run.record.folder,
                inputs=_skeleton(project),
                programs=programs,
            )
            count, trial = _try(context, run, project.job, offers)
        finally:
            run.call("trial_folder", "clear", folder=run.record.folder)
        any_architecture = bool(packages) and project.is_portable
        stuck = list(_never_starting(context, run, project.job, offers, trial, any_architecture))
    if request.parameters:  # whose tasks all ask for the same
        count = request.parameters.count
        fix = "Ask for less with --cpus, --memory, --disk or --gpus, or add a node that has it all."
        stuck = [(count, replace(finding, fix=fix)) for _, finding in stuck]
    findings = [finding for _, finding in stuck]
    return Preview(upload, packages, count, sum(n for n, _ in stuck), trial["untried"], findings)


def _packages(preparation: Preparation, offers: Offers, name: str) -> Packages:
    systems = preparation.systems(offers)
    if built := preparation.existing(systems):
        return Packages(
            name, built["python"], [f"{p['name']}=={p['version']}" for p in built["packages"]], 0
        )
    delivery = preparation.resolve(systems)
    packages = [f"{each.name}=={each.version}" for each in delivery.resolution.packages]
    return Packages(name, delivery.resolution.python, packages, delivery.size_to_fetch)


def _upload(context: Context, run: StoredRun, project: Project) -> Upload:
    folder = project.folder
    with reading(folder), context.hashing(folder):
        digests = {name: folder.digest(name) for name in folder.files}
    asked = {"folder": run.record.folder, "digests": list(digests.values())}
    at_hand = set(run.call("run_inputs", "at_hand", **asked))
    sizes = {name: folder.inputs[name].size for name in digests}
    to_send = [size for name, size in sizes.items() if digests[name] not in at_hand]
    outside = sorted(name for name in sizes if name.startswith("../"))
    return Upload(
        str(folder.path), len(sizes), sum(sizes.values()), len(to_send), sum(to_send), outside
    )


def _skeleton(project: Project) -> dict[str, dict[str, Any]]:
    folder, words = project.folder, set(re.findall(r"[^\s\"',;=/]+", " ".join(project.texts)))
    real = {*project.descriptions, *project.scripts, *folder.contents}
    real.update(
        n
        for n in folder.files
        if n.rpartition("/")[2] in words and folder.inputs[n].size <= _MOST_REAL_BYTES
    )
    inputs = {name: dict(vars(given)) for name, given in folder.inputs.items()}
    for name in real:
        with reading(folder), folder.open(name) as file:
            inputs[name]["content"] = base64.b64encode(file.read()).decode()
    return inputs


def _try(context: Context, run: StoredRun, job: JobFile, offers: Offers) -> tuple[int, Any]:
    """Return the number of jobs, and their shapes."""
    record = run.record
    if record.dag:
        check_dag(run, job, context.progress)
        trials = node_trials(node for node in job.nodes if node.runs and not node.is_dag)
    elif record.sweep:
        trials = [{"name": "", "folder": "", "arguments": [f"./{PILOT_FILE}"]}]
    else:
        dry_run_submit_file(run, job, context.progress)
        trials = [
            {"name": "", "folder": "", "arguments": [f"./{record.job}", *record.submit_arguments]}
        ]
    asked: dict[str, object] = {
        "folder": record.folder,
        "variables": record.variables,
        "trials": trials,
    }
    asked |= {"read": offers.read, "columns": columns_of(Needs), "most": SHAPES_MATCHED}
    trial = run.call("trial_folder", "shapes_of", **asked)
    return trial["jobs"] + trial["untried"], trial


def _never_starting(
    context: Context,
    run: StoredRun,
    job: JobFile,
    offers: Offers,
    trial: Any,
    any_architecture: bool,
) -> Iterator[tuple[int, Finding]]:
    """Yield each cause, with how many jobs have it."""
    shapes = {}
    for row, ad, names in trial["shapes"]:
        ad = re.sub(OWN_ARCHITECTURE, " ", ad) if any_architecture else ad
        shapes[tuple(names)] = Shape(
            parsed(Needs, row), [Span(1, 0, len(names) - 1, len(names))], ad=ad
        )
    # `run` wakes the nodes that sleep.
    queue = Queue(
        idle=list(shapes.values()),
        offers=replace(offers, home=replace(offers.home, controlled=True)),
    )
    ads = [shape.ad for shape in queue.idle if shape.ad]
    queue.matches = context.matchmaker(run.member).match(ads, queue.offers)
    causes: dict[tuple[str, str], tuple[list[str], Finding]] = {}
    for names, shape in shapes.items():
        idle = explain_idle(shape, queue.match(shape, queue.offers.home), queue.offers.home)
        if idle and fits_no_slot(shape, queue):
            evidence = "\n".join(filter(None, [idle.evidence, *map(str, prospects(shape, queue))]))
            fix = idle.fix.replace(" and submit it again", "").replace("{first}", "JOB")
            for request, amount in idle.largest.items():
                command = re.sub(r"^Request", "request_", request).lower()
                place = next(
                    (line.place for line in job.lines() if line.key == command), job.place()
                )
                fix = f"Make `{command}` {amount} or less in {place}, or add a larger node."
            finding = Finding(idle.in_full, fix, evidence, code=idle.code)
            causes.setdefault((idle.in_full, fix), ([], finding))[0].extend(names)
    for all_names, finding in causes.values():
        which = ", ".join(all_names[:5]) + (", ..." if all_names[5:] else "")
        jobs = "its tasks" if run.record.sweep else f"{len(all_names)} job(s)"
        cause = f"{jobs} could never start{f' ({which})' * (not run.record.sweep)}: {finding.cause}"
        yield len(all_names), replace(finding, cause=cause)
