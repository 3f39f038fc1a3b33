"""The Kiso plugin. Every `kiso` command imports it, so the engine is imported only when used."""

from kiso_htcondor.plugin.deployment import PoolDeployment
from kiso_htcondor.plugin.experiment import StudyExperiment
from kiso_htcondor.plugin.takeover import take_over

__all__ = ["PoolDeployment", "StudyExperiment"]

take_over()
