"""The end of every program that `Host.call` sends: one marked line with a result or an error."""

import json


def print_envelope(marker: str, function: str, arguments: str) -> None:
    try:
        envelope = json.dumps({"result": globals()[function](**json.loads(arguments))})
    except Exception as error:  # noqa: BLE001 (the caller raises it again)
        kind, is_ours = type(error).__name__, type(error).__module__ == __name__
        described = {
            "type": kind,
            "arguments": list(map(str, error.args)) if is_ours else [],
            "errno": getattr(error, "errno", None),
            "text": str(error) if is_ours else f"{kind}: {error}",
        }
        envelope = json.dumps({"error": described})
    print(f"\n{marker}{envelope}")
