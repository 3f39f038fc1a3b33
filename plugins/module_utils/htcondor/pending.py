"""What the daemons have yet to do to take up a change.

It is noted before the change, so that a run which is killed in between is finished by the next.
"""

from __future__ import annotations

from . import files

PENDING = files.STATE / "pending"
ACTIONS = ["nothing", "reconfig", "restart-collector", "restart"]  # each includes those before it


def owed() -> str:
    """A note that cannot be understood counts as the most that it may have been."""
    action = PENDING.read_text().strip() if PENDING.exists() else "nothing"
    return action if action in ACTIONS else "restart"


def owe(action: str) -> None:
    if ACTIONS.index(action) > ACTIONS.index(owed()):
        files.write(PENDING, action.encode(), 0o600, sync=True)
