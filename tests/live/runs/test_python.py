"""`Deployment` on a live pool: in the example notebook, and in an event loop."""

import json
import re
import sys

import pytest

from tests.live.runs.folders import example, job
from tests.manual import commands

EXECUTE_NOTEBOOK = """
import nbclient, nbformat
notebook = nbformat.read("sweep.ipynb", 4)
nbclient.execute(notebook, skip_cells_with_tag="down")  # other tests share the pool
nbformat.write(notebook, "executed.ipynb")
"""
IN_A_LOOP = """
import asyncio, json, sys
from kiso_htcondor import Deployment, PoolError

async def main(deployment):
    started = await asyncio.to_thread(deployment.run, sys.argv[1], detach=True)
    try:
        deployment.down()
    except PoolError as error:
        refusal = str(error)
    results = await asyncio.gather(
        asyncio.to_thread(deployment.fetch, started.run, wait=True),
        asyncio.to_thread(deployment.status),
        asyncio.to_thread(deployment.plan, live=True),
        asyncio.to_thread(deployment.ssh, "execute", "hostname"),
    )
    results += [deployment.runs(), deployment.doctor()]
    print(json.dumps([refusal, *(result.to_json() for result in results)]))

asyncio.run(main(Deployment()))
"""


def test_the_example_notebook(pool):
    folder = example(pool.lab, "sweep", "sweep.ipynb").parent
    env = {"KISO_HTCONDOR_FILE": pool.lab.folder / "experiment.yml"}
    pool.lab.run(sys.executable, "-c", EXECUTE_NOTEBOOK, cwd=folder, env=env, check=True)

    cells = json.loads((folder / "executed.ipynb").read_text())["cells"]
    up, run, frame, plot, status, _ = (
        "".join(
            text
            for out in cell["outputs"]
            for part in out.get("data", {}).values()
            for text in part
        )
        for cell in cells
        if cell["cell_type"] == "code"
    )
    assert "The pool is ready." in up
    assert '<progress value="18" max="18">' in run
    assert run.count(">succeeded</td>") == frame.count(">succeeded</td>") == 18
    assert "1610.51" in frame
    assert "iVBORw0KGgo" in plot  # as a PNG starts
    assert "2 of 2 nodes are ready." in status


@pytest.mark.long
def test_methods_work_side_by_side_in_an_event_loop(pool):
    file = job(pool.lab, "exit $1", count=2)
    printed = pool.lab.run(sys.executable, "-c", IN_A_LOOP, file, check=True).stdout

    refusal, run, status, plan, ssh, runs, doctor = json.loads(printed)
    assert "--force" in refusal
    assert (run["succeeded"], [row["exit_code"] for row in run["jobs"]]) == (False, [0, 1])
    assert (status["healthy"], status["leases"]) == (True, [])
    assert [node["changes"] for node in plan["nodes"]] == [[], []]
    assert [node["stdout"] for node in ssh["nodes"]] == ["worker\n"]
    assert (runs["runs"][-1]["run"], runs["runs"][-1]["fetched"]) == (run["run"], True)
    assert list(doctor) == ["findings"]


@pytest.mark.long
def test_printed_commands_work_from_the_folder_they_were_printed_in(pool):
    folder = job(pool.lab, "true").parent
    detached = pool.lab.cli(
        "run", "job.sub", "../experiment.yml", "--detach", cwd=folder, check=True
    )

    follow = re.search(r"`([^`]* fetch --wait [^`]*)`", detached.stdout)[1]
    assert "1 succeeded" in pool.lab.run("sh", "-c", follow, cwd=folder, check=True).stdout
    over_before_the_first_look = pool.lab.run("sh", "-c", follow, cwd=folder, check=True)
    assert "1 of 1 jobs ended" in over_before_the_first_look.stderr


def test_the_manuals_command_on_every_node(pool):
    [command] = commands("docs/reference/commands.md", "--all")
    lines = pool.lab.run(*command, check=True).stdout.splitlines()
    assert lines[0].startswith("execute-1: Filesystem")
