"""The quick commands, in turns with those of the first release."""

import compileall
import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from benchmarks import contenders
from benchmarks.figures import timed
from benchmarks.pools import fresh_nodes
from tests.manual import CHECKOUT

RELEASE = "884041c"
PARTS = ("kiso_htcondor", "roles", "schemas")
TURNS = 11


def install_both(folder):
    """Each gets a folder of its own, with bytecode as pip would leave it."""
    places = {who: folder / who for who in ("ours", RELEASE)}
    for part in PARTS:
        shutil.copytree(CHECKOUT / part, places["ours"] / part)
    archive = subprocess.check_output(["git", "-C", CHECKOUT, "archive", RELEASE, *PARTS])
    places[RELEASE].mkdir()
    subprocess.run(["tar", "-xC", places[RELEASE]], input=archive, check=True)
    assert compileall.compile_dir(folder, quiet=1, force=True)
    return places


def commands(_):
    with tempfile.TemporaryDirectory() as folder:
        places = install_both(Path(folder))
        with fresh_nodes(8) as (lab, nodes):

            def run(who, command):
                lab.cli(command, f"{who}.yml", env={"PYTHONPATH": places[who]}, check=True)

            # A pool each, or each `up` would undo the other's.
            for who, own in zip(places, (nodes[:4], nodes[4:]), strict=True):
                contenders.write_file(lab, own).rename(lab.folder / f"{who}.yml")
                run(who, "up")
            works = {"check": "check", "status": "status", "up": "unchanged up"}
            for turn in range(TURNS):
                for command, work in works.items():
                    for who in sorted(places, reverse=turn % 2):
                        timed(f"{work}, 4 nodes, in turns", who, partial(run, who, command))
