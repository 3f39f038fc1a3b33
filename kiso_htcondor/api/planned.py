"""The result of `plan`."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING

from kiso_htcondor.api.results import ChangingNode, LivePlan, Plan, PlannedNode
from kiso_htcondor.engine.report import pool_reports
from kiso_htcondor.model import Experiment, Member
from kiso_htcondor.table import Table

if TYPE_CHECKING:
    from kiso_htcondor.engine.preview import Preview


def from_file(experiment: Experiment) -> Plan:
    nodes = [_node(member) for member in experiment.members]
    return Plan(nodes, pool_reports(experiment.pools)).shown_as("", _table(experiment))


def from_preview(preview: Preview) -> LivePlan:
    experiment = preview.experiment
    nodes = [
        ChangingNode(
            **asdict(_node(member)),
            changes=preview.changes.get(member.name, []),
            diff=preview.diffs.get(member.name, ""),
        )
        for member in experiment.members
    ]
    return LivePlan(
        nodes,
        pool_reports(experiment.pools),
        leaving=list(preview.departures),
        departures=preview.departures,
        destroyed=preview.destroyed,
        waves=preview.waves,
        rollback=preview.rollback,
    ).shown_as(str(preview), _table(experiment))


def _node(member: Member) -> PlannedNode:
    return PlannedNode(member.name, member.node.site, member.kind_names, bool(member.public_reason))


def _table(experiment: Experiment) -> Table:
    rows = [
        (
            m.name,
            m.node.site,
            ", ".join(m.kind_names),
            m.public_reason and f"yes: {m.public_reason}",
        )
        for m in experiment.members
    ]
    return Table(("NODE", "SITE", "KINDS", "PUBLIC ADDRESS"), rows)
