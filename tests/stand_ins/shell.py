"""A node that is this machine's shell, with scripts in the place of HTCondor's tools."""

import os
import subprocess

from kiso_htcondor.remote.channel import Result


class ShellNode:
    """Serves as a Channel, or as a Host that is only asked to `run`."""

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

    def close(self):
        pass
