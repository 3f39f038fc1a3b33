"""Making one finding of all the jobs that have one cause."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from kiso_htcondor.base.errors import Finding
from kiso_htcondor.condor.records import Job, Span

MOST_VARIANTS = 5  # of one cause, that get a finding each
_MOST_NAMES = 20  # of jobs or clusters, in a text or a command


@dataclass(frozen=True)
class Explained:
    spans: Sequence[Span]
    finding: Finding  # its fix may hold {job} for all such jobs, and {first} for one
    cause: Hashable
    detail: Hashable = None  # sets it apart from others of that cause with the same fix
    constraint: str = "true"  # finds such jobs, where they are too many to name
    most_variants: int = MOST_VARIANTS


def by_cause(explained: Iterable[Explained], sizes: Counter[int]) -> Iterator[Finding]:
    """`sizes` counts each cluster's jobs that a command on the whole cluster would reach."""
    causes: dict[Hashable, dict[Hashable, list[Explained]]] = defaultdict(lambda: defaultdict(list))
    for each in explained:
        causes[each.cause][each.finding.fix, each.detail].append(each)
    for variants in (list(by_variant.values()) for by_variant in causes.values()):
        if len(variants) > variants[0][0].most_variants:
            yield _merged(variants, sizes)
        else:
            yield from (_finding(variant, sizes) for variant in variants)


def _merged(variants: Sequence[Sequence[Explained]], sizes: Counter[int]) -> Finding:
    finding = _finding([each for variant in variants for each in variant], sizes)
    first, *others = (variant[0] for variant in variants)
    lines = [finding.evidence, *map(_example, others[: MOST_VARIANTS - 1])]
    lines.append(f"and {len(variants) - MOST_VARIANTS} more that differ in a name or a figure")
    same_fix = all(other.finding.fix == first.finding.fix for other in others)
    rest = "" if same_fix else " Do likewise for the others."
    return replace(finding, fix=finding.fix + rest, evidence="\n".join(filter(None, lines)))


def _example(explained: Explained) -> str:
    finding, span = explained.finding, explained.spans[0]
    details = " ".join(finding.evidence.split())[:200]
    return f"job {span.cluster}.{span.first}: {finding.cause}" + (details and f" ({details})")


def _finding(group: Sequence[Explained], sizes: Counter[int]) -> Finding:
    """The first stands for the others, whose causes may differ in a name or a figure."""
    first = group[0]
    finding, job = first.finding, f"{first.spans[0].cluster}.{first.spans[0].first}"
    how = "so" if all(each.finding.cause == finding.cause for each in group) else "likewise"
    cause = finding.cause + _others([span for each in group for span in each.spans], how)
    mended = [span for each in group if each.finding.fix == finding.fix for span in each.spans]
    fix = finding.fix.replace("{job}", _selection(sorted(mended), sizes, first.constraint))
    return replace(finding, cause=cause, fix=fix.replace("{first}", job), job=job)


def _others(spans: Sequence[Span], how: str) -> str:
    more, clusters = sum(span.jobs for span in spans) - 1, sorted({span.cluster for span in spans})
    if not more:
        return ""
    if len(clusters) == 1:
        return f" (and {how} for {more} more of its cluster)"
    where = f"clusters {', '.join(map(str, clusters))}"
    if len(clusters) > _MOST_NAMES:
        where = f"{len(clusters)} clusters from {clusters[0]} to {clusters[-1]}"
    return f" (and {how} for {more} more, in {where})"


def _selection(spans: Sequence[Span], sizes: Counter[int], constraint: str) -> str:
    """Name a whole cluster only if that takes in no job that waits for another cause."""
    here, names = jobs_by_cluster(spans), dict[str, None]()
    for span in spans:
        if 1 < here[span.cluster] == sizes[span.cluster]:
            names[str(span.cluster)] = None
        elif processes := _processes(span):
            names |= dict.fromkeys(f"{span.cluster}.{process}" for process in processes)
        else:
            break
        if len(names) > _MOST_NAMES:
            break
    else:
        return " ".join(names)
    clusters = f"ClusterId >= {spans[0].cluster} && ClusterId <= {spans[-1].cluster}"
    return f"-constraint '{constraint} && {clusters}'"


def _processes(span: Span) -> Sequence[int]:
    """Empty if they are too many, or not known."""
    if span.jobs == 2:
        return span.first, span.last
    whole = range(span.first, span.last + 1)
    return whole if span.jobs == len(whole) <= _MOST_NAMES else ()


def span_of(job: Job) -> Span:
    return Span(job.cluster, job.process, job.process, 1)


def jobs_by_cluster(spans: Iterable[Span]) -> Counter[int]:
    counts = Counter[int]()
    for span in spans:
        counts[span.cluster] += span.jobs
    return counts
