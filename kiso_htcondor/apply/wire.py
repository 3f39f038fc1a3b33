"""Messages between Ansible's plugins and the engine, over a socket in a private folder."""

from __future__ import annotations

import base64
import json
import os
import socket
from typing import Any

SOCKET_VARIABLE = "KISO_HTCONDOR_RELAY"


def ask_engine(request: str, **details: Any) -> Any:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(os.environ[SOCKET_VARIABLE])
        connection.sendall(json.dumps({"request": request, **details}).encode() + b"\n")
        with connection.makefile("rb") as reply:
            return json.load(reply)


def encode(data: bytes) -> str:
    return base64.b64encode(data).decode()


def decode(text: str) -> bytes:
    return base64.b64decode(text)
