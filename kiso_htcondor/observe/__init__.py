"""Ask every node once what it has."""

from kiso_htcondor.observe.node import observe
from kiso_htcondor.observe.observation import Observation, Shortcut, User

__all__ = ["Observation", "Shortcut", "User", "observe"]
