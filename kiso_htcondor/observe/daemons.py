"""Which HTCondor daemons run on a node."""

SCRIPT = "section processes; grep -hs '^[0-9]* (condor_' /proc/[0-9]*/stat\n"

_DAEMONS = ("master", "collector", "negotiator", "schedd", "startd")


def parse(processes: str) -> frozenset[str]:
    """Leave out zombies and stopped processes, which answer nobody."""
    rows = [line.split() for line in processes.splitlines()]
    names = {row[1].strip("()") for row in rows if len(row) > 2 and row[2] not in "ZT"}
    # The kernel keeps 15 characters of a program's name.
    return frozenset(daemon for daemon in _DAEMONS if f"condor_{daemon}"[:15] in names)
