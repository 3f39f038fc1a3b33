"""What an earlier DAGMan left in the job's folder, which would steer or stop the next one."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence

from kiso_htcondor.runs.project.arguments import rescue_numbers

_OLD_FILE = re.compile(
    r"(?s)(?P<dag>.+?)(?:_multi)?\.(?:rescue(?P<rescue>\d{3})(?P<old>\.old)?|dagman\.(?:out|log)"
    r"|lib\.(?:out|err)|nodes\.log|metrics|lock|halt|(?P<submit>condor\.sub))"
)


def old_dag_files(
    names: Collection[str], dag: str, sub_dags: Collection[str], arguments: Sequence[str]
) -> Iterator[tuple[str, str]]:
    """Yield each name with the reason. What the arguments ask for by name or number is kept."""
    wanted = rescue_numbers(arguments)
    for name in names:
        found = _OLD_FILE.fullmatch(name)
        if not found or name in arguments:
            continue
        # Pegasus, for one, writes the submit files of its sub-DAGs itself.
        is_inner = found["dag"] in sub_dags or found["dag"].lower().endswith(".dag")
        if found["dag"] != dag and (found["submit"] or not is_inner):
            continue
        if not found["rescue"] or found["old"]:
            yield name, "DAGMan's files from an earlier submission"
        elif int(found["rescue"]) not in wanted:
            yield name, "old rescue files; only `-- -dorescuefrom N` skips the nodes done in one"
