"""A module's options are its role's variables without their prefix, so they are described once."""

from __future__ import annotations

import json
from pathlib import Path

import yaml

ROLES = Path(__file__).parents[2] / "roles"


def _fragment(role: str) -> str:
    text = (ROLES / role / "meta/argument_specs.yml").read_text(encoding="utf-8")
    spec = yaml.safe_load(text)["argument_specs"]["main"]
    for option in spec["options"].values():
        if "options" in option:
            option["suboptions"] = option.pop("options")
    return json.dumps(
        {
            "description": spec["description"],
            "author": ["The kiso-htcondor authors (!UNKNOWN)"],
            "options": {name[len(role) + 1 :]: each for name, each in spec["options"].items()},
            "attributes": {
                "check_mode": {"description": "Predicts its changes.", "support": "full"},
                "diff_mode": {"description": "Shows them, but no secret.", "support": "full"},
            },
        }
    )


class ModuleDocFragment:
    """`kiso_htcondor.pool.role.htcondor_fence` names the attribute HTCONDOR_FENCE."""

    def __init__(self) -> None:
        for role in ROLES.glob("htcondor_*"):
            setattr(self, role.name.upper(), _fragment(role.name))
