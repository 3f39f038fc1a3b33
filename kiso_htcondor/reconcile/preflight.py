"""What `up` says, or refuses, before any machine is made or asked."""

from __future__ import annotations

from kiso_htcondor.base.progress import Progress
from kiso_htcondor.model.experiment import Experiment
from kiso_htcondor.plan import overrides
from kiso_htcondor.reconcile.admission import read_tokens


def preflight(experiment: Experiment, progress: Progress, *, local: bool) -> None:
    for warning in overrides.warnings(*experiment.pools):
        progress.warn(str(warning))
    read_tokens(experiment)
    if not local and any(node.testbed == "vagrant" for node in experiment.nodes):
        from kiso_htcondor.reconcile.boxes import refuse_unsupported_boxes

        refuse_unsupported_boxes(experiment)
