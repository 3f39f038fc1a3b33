"""What DAGMan's own log, `NAME.dagman.out`, says went wrong."""

from __future__ import annotations

import re
from typing import NamedTuple

_FAILED_NODE = re.compile(r"Node Name: (.*)\n(?:(?!.*Node Name: ).*\n)*?.* Error: (.*)")
_ERROR = re.compile(
    r"(?m)^\S+ \S+ (?:From submit: |Read so far: .*?)?((?:ERROR\b|Warning: default node log).*)"
)
_NOT_STARTED = re.compile(r"(?m)^\S+ \S+ (Create_Process\b.*)")
_NODE_ENDED = re.compile(
    r"(?m)^\S+ \S+ (?:Node (\S+) job proc \S+|(?:PRE|POST) Script of (?i:job|node) (\S+)) "
    r"(.*?)\.?$"
)
_ABORT = re.compile(r"Aborting DAG because we got the ABORT exit value from a (.*)")
_MOST_ERRORS = 4


class DagmanOut(NamedTuple):
    failed_nodes: dict[str, str]  # to the error
    abort: str | None  # by `ABORT-DAG-ON`
    errors: list[str]
    scripts_not_started: list[str]

    @classmethod
    def parse(cls, text: str, cluster: str = "") -> DagmanOut:
        """Every start of a DAG adds to the same file. This is of the `cluster`'s, or the latest."""
        starts = text.split(" ** condor_scheduniv_exec.")
        own = f"{cluster}." if cluster else ""
        text = next((start for start in reversed(starts) if start.startswith(own)), starts[0])
        errors = (error for error in _ERROR.findall(text) if "the following" not in error)
        return cls(
            {node: error.strip() for node, error in _FAILED_NODE.findall(text)},
            _abort(text),
            list(dict.fromkeys(errors))[:_MOST_ERRORS],
            list(dict.fromkeys(_NOT_STARTED.findall(text)))[:_MOST_ERRORS],
        )

    @property
    def lines(self) -> list[str]:
        nodes = [f"DAG node {node}: {error}" for node, error in self.failed_nodes.items()]
        abort = [self.abort] if self.abort else []
        return [*self.errors, *self.scripts_not_started, *nodes[:_MOST_ERRORS], *abort]


def _abort(text: str) -> str | None:
    abort = _ABORT.search(text)
    if not abort:
        return None
    endings = _NODE_ENDED.findall(text, 0, abort.start())
    if not endings:
        return "`ABORT-DAG-ON` stopped the DAG"
    of_job, of_script, how = endings[-1]
    return f"DAG node {of_job or of_script} stopped the DAG by `ABORT-DAG-ON`: its {abort[1]} {how}"
