"""The program that a submit node's master runs to requeue the jobs of restarted execute nodes.

It must be root to end a shadow, and the schedd's own cron jobs are not.
"""

from __future__ import annotations

from functools import cache
from pathlib import Path

from kiso_htcondor import on_node
from kiso_htcondor.model.node_files import CONFIG_FOLDER
from kiso_htcondor.remote.host import source_of
from kiso_htcondor.remote.python import OUR_LEAST_PYTHON, find_python_function

WATCHDOG_FILE = "watchdog.sh"  # HTCondor does not read such a name as configuration
SETTINGS = f"""\
# Requeues the jobs of an execute node that has restarted, which would wait out their leases.
KISO_WATCHDOG = /bin/sh
KISO_WATCHDOG_ARGS = {CONFIG_FOLDER}/{WATCHDOG_FILE}"""
IN_DAEMON_LIST = ", KISO_WATCHDOG"
# Each round reads the file anew, so a change needs no restart. Only `wait` lets a trap run at once.
_SCRIPT = """\
trap '' HUP
trap 'exit 0' TERM QUIT
master=${{1:-$PPID}}
kill -0 "$master" || exit 0
{find_python}
sleep 8 & wait
if grep -qsx condor_shadow /proc/[0-9]*/comm; then
"$(find_python)" -I -S - <<'END_OF_PROGRAM' & wait
{program}
watch()
END_OF_PROGRAM
fi
exec /bin/sh "$0" "$master"
"""


@cache
def watchdog_script() -> str:
    program = source_of(Path(on_node.__file__).with_name("lost_jobs.py"))
    return _SCRIPT.format(find_python=find_python_function(OUR_LEAST_PYTHON), program=program)
