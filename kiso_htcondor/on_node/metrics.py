"""The `metrics.json` that a task or a job writes."""

from __future__ import annotations

import json
import math
from pathlib import Path
from typing import Any

METRICS_FILE = "metrics.json"
_MOST_METRICS_FILE_BYTES = 16 << 20
_MOST_METRICS_BYTES = 16 << 10  # of those that become columns


def read_metrics(path: Path) -> tuple[dict[str, Any], str | None]:
    """Return the numbers, texts and truth values at its top, or why there are none."""
    try:
        with path.open("rb") as file:
            content = file.read(_MOST_METRICS_FILE_BYTES + 1)
        if len(content) > _MOST_METRICS_FILE_BYTES:
            raise ValueError(f"it has over {_MOST_METRICS_FILE_BYTES >> 20} MiB")
        # JSON has no NaN or Infinity. As text, they still read as numbers from a table.
        document = json.loads(content, parse_constant=str, parse_float=_finite)
        if not isinstance(document, dict):
            raise ValueError('it is not an object, such as {"loss": 0.1}')
        metrics = {k: v for k, v in document.items() if isinstance(v, (int, float, str))}
        if len(json.dumps(metrics)) > _MOST_METRICS_BYTES:
            raise ValueError(f"its names and values have over {_MOST_METRICS_BYTES >> 10} kB")
    except FileNotFoundError:
        return {}, None
    except (OSError, ValueError, RecursionError) as error:
        return {}, f"its {METRICS_FILE} is malformed: {getattr(error, 'strerror', '') or error}"
    return metrics, None


def _finite(text: str) -> float | str:
    return float(text) if math.isfinite(float(text)) else text
