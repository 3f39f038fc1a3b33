"""What a program draws on a terminal."""

import os
import pty
import select
import subprocess
import sys


def screen_of(script, *awaited):
    """Run Python that ends with `input()`, and return its screen once all the texts are there."""
    ours, theirs = pty.openpty()
    env = os.environ | {"TERM": "xterm", "COLUMNS": "120", "LINES": "24"}
    command, drawn = [sys.executable, "-c", script], b""
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=theirs, env=env) as program:
        for _ in range(300):
            if all(text.encode() in drawn for text in awaited):
                break
            if select.select([ours], [], [], 0.2)[0]:
                drawn += os.read(ours, 1 << 16)
        program.communicate(b"\n")
    return drawn.decode(errors="replace")
