"""Ansible inventory plugin: variables come from the engine's memory, so no secret is on disk."""

from __future__ import annotations

from typing import Any

from ansible.plugins.inventory import BaseInventoryPlugin
from ansible.release import __version__

from kiso_htcondor.apply.wire import ask_engine

DOCUMENTATION = """
name: kiso_plan
short_description: The plan of kiso-htcondor
description: The plan of kiso-htcondor.
"""


def _never_templated(value: Any) -> Any:
    if tuple(map(int, __version__.split(".")[:2])) >= (2, 19):
        return value  # these releases template only what is marked as trusted
    from ansible.utils.unsafe_proxy import wrap_var

    return wrap_var(value)


class InventoryModule(BaseInventoryPlugin):  # type: ignore[misc]
    NAME = "kiso_plan"

    def verify_file(self, path: str) -> bool:
        return True

    def parse(self, inventory: Any, loader: Any, path: str, cache: bool = True) -> None:
        super().parse(inventory, loader, path, cache)
        for host, variables in ask_engine("inventory").items():
            inventory.add_host(host)
            for name, value in variables.items():
                inventory.set_variable(host, name, _never_templated(value))
