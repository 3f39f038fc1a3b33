"""Nodes in the user's Docker or Podman: containers with systemd and sshd, each zone behind NAT."""

from kiso_htcondor.sites.local.rehearsal import Rehearsal

__all__ = ["Rehearsal"]
