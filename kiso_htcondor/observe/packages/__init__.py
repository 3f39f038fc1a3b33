"""What a node has installed, and which repositories can serve it."""

from kiso_htcondor.observe.packages.facts import PackageFacts, Reach, parse
from kiso_htcondor.observe.packages.platform import Platform
from kiso_htcondor.observe.packages.probe import script

__all__ = ["PackageFacts", "Platform", "Reach", "parse", "script"]
