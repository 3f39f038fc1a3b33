"""What a node has installed, and which repositories can serve it."""

from kiso_htcondor.observe.packages.facts import Offer, PackageFacts, Reach, parse
from kiso_htcondor.observe.packages.platform import Platform
from kiso_htcondor.observe.packages.probe import ask_offer, script

__all__ = ["Offer", "PackageFacts", "Platform", "Reach", "ask_offer", "parse", "script"]
