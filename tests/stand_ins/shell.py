"""A node that is this machine's shell, with scripts in the place of HTCondor's tools."""

import contextlib
import os
import subprocess
import sys

from kiso_htcondor.remote.channel import Result
from kiso_htcondor.remote.host import Host


class ShellNode:
    """Serves as a Channel, or as a Host that is only asked to `run` and `call`."""

    def __init__(self, folder, **tools):
        self.folder = folder
        self.set(**tools)

    def set(self, **tools):
        for name, script in tools.items():
            (self.folder / name).write_text(f"#!/bin/sh\n{script}\n")
            (self.folder / name).chmod(0o755)

    def run(self, command, *, stdin=b"", timeout=60, on_stderr_line=None):
        environment = {"PATH": f"{self.folder}{os.pathsep}{os.defpath}"}
        done = subprocess.run(
            ["sh", "-c", command], input=stdin, capture_output=True, env=environment, check=False
        )
        return Result(done.returncode, done.stdout, done.stderr)

    def call(self, *arguments, **options):
        host = Host(lambda: contextlib.nullcontext(self))
        host.python = sys.executable
        return host.call(*arguments, **options)

    def close(self):
        pass
