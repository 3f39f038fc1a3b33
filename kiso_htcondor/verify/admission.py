"""Why another pool's manager does not let a node of ours in."""

from __future__ import annotations

from collections.abc import Collection

from kiso_htcondor.condor.foreign_tokens import Token, needed_scopes, what_to_ask
from kiso_htcondor.errors import StepError
from kiso_htcondor.model import Elsewhere
from kiso_htcondor.remote.host import Host


class TurnedAwayError(StepError):
    def __init__(self, cause: str, fix: str, evidence: str = "", *, of_token: bool) -> None:
        super().__init__(cause, fix, evidence)
        self.of_token = of_token


def knock(
    host: Host, other: Elsewhere, purposes: Collection[str], token: Token
) -> TurnedAwayError | None:
    """Raises StepError if the node itself fails."""
    levels = needed_scopes(purposes)
    arguments = {"host": other.host, "port": other.port, "collector": other.address}
    answer = host.call("admission", {**arguments, "levels": levels, "token": token.text})
    if answer["blocked"]:
        return TurnedAwayError(
            f"it cannot reach the manager {other.address}",
            f"Check `manager` at {other.place}. Ask the administrator of {other.name} whether it "
            f"runs, and lets this node in on TCP {other.port}.",
            answer["blocked"],
            of_token=False,
        )
    if "decisions" not in answer:
        return None
    refused = [level for level in levels if answer["decisions"].get(level) != "ALLOW"]
    if not refused:
        return None
    return TurnedAwayError(answer["debug"], what_to_ask(other, purposes), of_token=True)
