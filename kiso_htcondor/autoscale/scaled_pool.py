"""The pool that a controller serves, as one version of the file has it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from kiso_htcondor.condor import timing
from kiso_htcondor.inventory.existing import located
from kiso_htcondor.inventory.gateways import declared_gateways
from kiso_htcondor.inventory.identities import as_recorded, read_records
from kiso_htcondor.model.experiment import Experiment, Pool
from kiso_htcondor.model.records import PoolRecord
from kiso_htcondor.plan.digests import file_digest
from kiso_htcondor.pool import LivePool
from kiso_htcondor.pool.snapshot import no_pool_yet
from kiso_htcondor.sites.sites import Sites


@dataclass(frozen=True)
class ScaledPool:
    declared: Experiment
    sites: Sites
    experiment: Experiment  # with the machines where they were found, under their recorded names
    pool: Pool
    record: PoolRecord

    @classmethod
    def find(cls, live: LivePool, declared: Experiment, sites: Sites) -> ScaledPool:
        """The file must have an entry with `autoscale`."""
        sites = sites.afresh(declared)
        experiment = located(declared, sites)
        manager = next(pool.head for pool in experiment.pools if pool.scaled)
        records = read_records([manager], live)
        if not records:
            live.host(manager).run("true")  # for the cause, if it does not answer
            raise no_pool_yet(manager)
        experiment = as_recorded(experiment, records, sites)
        pool = next(pool for pool in experiment.pools if pool.scaled)
        return cls(declared, sites, experiment, pool, records[manager.name])

    @cached_property
    def digest(self) -> str:
        return file_digest(self.pool)

    @cached_property
    def oldest_fresh_ad(self) -> int:
        return timing.oldest_fresh_ad(self.pool)

    @cached_property
    def machines(self) -> dict[str, str]:
        return self.record.machines(self.pool)

    @cached_property
    def gateways(self) -> set[str]:
        """The ids of those that the file names. The record of power has the others."""
        return declared_gateways(self.experiment)

    @cached_property
    def revoked(self) -> set[str]:
        """Their ids. They are neither woken nor stopped, and their queues wake nothing."""
        return set(self.record.revoked_nodes)
