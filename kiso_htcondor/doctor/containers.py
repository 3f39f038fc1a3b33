"""Why container jobs do not start on a node, or give different results on different nodes."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Mapping, Sequence

from kiso_htcondor.base.errors import Finding, StepError
from kiso_htcondor.condor.collector import Listing
from kiso_htcondor.model.experiment import Member
from kiso_htcondor.observe import Observation
from kiso_htcondor.pool import LivePool
from kiso_htcondor.remote.connect import for_each

_ASK_DOCKER = """
section complaint; timeout 20 docker version --format '{{""}}' 2>&1 || echo 'docker failed'
section groups; id -Gn condor
section images
timeout 20 docker images --no-trunc --digests \\
    --format '{{.Repository}}:{{.Tag}} {{.ID}} {{.Digest}}'
"""
_RESTART = "run `sudo systemctl restart condor` on the node, which ends its jobs"

Images = Mapping[str, Sequence[str]]  # a tag, to its image's id and the registry's digests


def diagnose_containers(
    live: LivePool, seen: Mapping[str, Observation], listing: Listing, members: Sequence[Member]
) -> list[Finding]:
    executors = [m for m in members if m.name in seen and listing.job_slots(m)]
    findings = [f for m in executors for f in _apptainer_faults(m, seen[m.name], listing)]
    images: dict[Member, Images] = {}
    with_docker = [m for m in executors if "docker" in seen[m.name].programs]
    for member, answer in for_each(with_docker, lambda m: live.host(m).text_sections(_ASK_DOCKER)):
        if isinstance(answer, StepError):
            findings.append(answer.about(member.node))
        elif finding := docker_fault(member, answer, listing):
            findings.append(finding)
        else:
            images[member] = parse_images(answer["images"])
    return [*findings, *differing_images(images, listing)]


def docker_fault(member: Member, answer: Mapping[str, str], listing: Listing) -> Finding | None:
    def unusable(cause: str, fix: str, evidence: str = "") -> Finding:
        return _fault(member, "docker", f"Docker jobs cannot run here: {cause}", fix, evidence)

    slot = listing.job_slots(member)[0]
    if complaint := answer["complaint"].strip():
        fix = (
            "Run `sudo systemctl enable --now docker` on the node, then run `kiso-htcondor "
            "doctor` again."
        )
        return unusable("Docker does not answer", fix, complaint.splitlines()[0])
    if slot.has_docker:
        return None
    if "docker" not in answer["groups"].split():
        return unusable("the user condor is not in the group docker", "Run `kiso-htcondor up`.")
    return unusable(
        "Docker answers now, but failed when HTCondor tried it",
        f"Check that `sudo docker run` works, then {_RESTART}.",
        slot.docker_fault,
    )


def _apptainer_faults(member: Member, seen: Observation, listing: Listing) -> Iterator[Finding]:
    slot = listing.job_slots(member)[0]
    installed = seen.programs.keys() & {"apptainer", "singularity"}
    if installed and not slot.has_apptainer:
        yield _fault(
            member,
            "apptainer",
            "Apptainer jobs cannot run here: HTCondor's test container did not start",
            "Make `apptainer exec` work for an ordinary user, which takes user namespaces or "
            f"the package apptainer-suid; then {_RESTART}.",
            slot.apptainer_fault,
        )


def _fault(member: Member, runtime: str, cause: str, fix: str, evidence: str) -> Finding:
    """A runtime that the file does not ask for may be of no use to this pool."""
    options, node = member.options, member.node
    needed = runtime in options.software or (runtime == "docker" and bool(options.docker_volumes))
    return Finding(
        cause, fix, evidence, node.name, node.address, broken=needed, code="runtime_broken"
    )


def parse_images(text: str) -> Images:
    images: dict[str, list[str]] = {}
    for tag, image_id, *digests in (line.split() for line in text.splitlines() if " " in line):
        # HTCondor 25 adds a tag of its own for each user, only to track the image's use.
        if "<none>" not in tag and not tag.startswith("htcondor.org/"):
            images.setdefault(tag, [image_id]).extend(d for d in digests if d != "<none>")
    return images


def differing_images(images: Mapping[Member, Images], listing: Listing) -> Iterator[Finding]:
    """Compare within each architecture. Ids depend on Docker's store, so a digest counts too."""
    versions: dict[tuple[str, str], list[tuple[Sequence[str], list[Member]]]] = {}
    for member, tags in images.items():
        architecture = listing.job_slots(member)[0].architecture
        for tag, names in tags.items():
            known = versions.setdefault((tag, architecture), [])
            if same := next((nodes for other, nodes in known if set(other) & set(names)), None):
                same.append(member)
            else:
                known.append((names, [member]))
    for (tag, _), known in sorted(versions.items()):
        if len(known) > 1:
            fewest = min(known, key=lambda version: len(version[1]))[1]
            yield fewest[0].node.finding(
                f"nodes hold different images under the tag {tag}, so results depend on the node",
                f"Run `kiso-htcondor pull {shlex.quote(tag)}`, or load one image on all of them.",
                "\n".join(
                    f"{short_id(names[0])} on {', '.join(member.name for member in nodes)}"
                    for names, nodes in known
                ),
                code="image_unusable",
            )


def short_id(image_id: str) -> str:
    return image_id.removeprefix("sha256:")[:12]
