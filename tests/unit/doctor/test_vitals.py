import time

import pytest

from kiso_htcondor.on_node.vitals import last_words

BANNER = "** condor_startd (CONDOR_STARTD) STARTING UP"
STARTED = 'Started DaemonCore process "/usr/sbin/condor_startd", pid and pgroup = 9'
ERROR, CRASHED = 'ERROR "Ran out of system resources"', "The STARTD (pid 9) exited with status 4"


def log(lines, age=0):
    stamp = time.strftime("%m/%d/%y %H:%M:%S", time.localtime(time.time() - age))
    return "".join(f"{stamp} {line}\n" for line in lines)


@pytest.mark.parametrize(
    ("own", "masters", "age", "expected"),
    [
        ([BANNER, ERROR], [STARTED, CRASHED], 0, ERROR),
        ([], [STARTED, CRASHED], 0, CRASHED),
        ([BANNER, ERROR], [STARTED, CRASHED], 600, ""),
        ([BANNER, ERROR, BANNER], [STARTED, CRASHED, STARTED], 0, ""),
    ],
)
def test_only_a_daemons_last_run_counts_as_a_crash(own, masters, age, expected):
    assert last_words("startd", {"startd": log(own, age), "master": log(masters, age)}) == expected
