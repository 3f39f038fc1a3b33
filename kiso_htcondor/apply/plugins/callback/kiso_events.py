"""Ansible callback plugin: tells the engine how each task goes."""

from __future__ import annotations

import json
from typing import Any

from ansible.plugins.callback import CallbackBase

from kiso_htcondor.apply.wire import ask_engine

DOCUMENTATION = """
name: kiso_events
type: notification
short_description: Report to kiso-htcondor
description: Report to kiso-htcondor.
"""
_KEYS = ("notes", "code", "data", "msg", "fix", "evidence", "module_stderr")


class CallbackModule(CallbackBase):  # type: ignore[misc]
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "notification"
    CALLBACK_NAME = "kiso_events"

    def v2_runner_on_start(self, host: Any, task: Any) -> None:
        ask_engine("started", node=host.get_name(), step=task.get_vars()["step"])

    def v2_runner_on_ok(self, result: Any) -> None:
        self._ended(result, failed=False)

    def v2_runner_on_failed(self, result: Any, ignore_errors: bool = False) -> None:
        self._ended(result, failed=not ignore_errors)

    def v2_runner_on_unreachable(self, result: Any) -> None:
        self._ended(result, failed=True)

    def _ended(self, result: Any, *, failed: bool) -> None:
        values = json.loads(self._dump_results(result._result))
        told = {key: values[key] for key in _KEYS if key in values}
        ask_engine("ended", node=result._host.get_name(), failed=failed, result=told)
