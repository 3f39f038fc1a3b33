"""A DAG that does what Pegasus's do, since no registry has the planner."""

from pathlib import Path

from tests.live.lab import wait_until
from tests.live.workloads.jobs import copy_folder

# The DAG's one ordinary job asks for a node with this.
CUSTOM_ATTRIBUTE = {"DC_ID": '"far"', "STARTD_ATTRS": "$(STARTD_ATTRS) DC_ID"}


def check_pegasus_habits(submit, user, worker):
    def run(script):
        return submit.run(f"cd pegasus_habits; {script}", user=user).stdout

    copy_folder(submit, user, Path(__file__).with_name("pegasus_habits"))
    run("condor_submit_dag workflow.dag")
    run("timeout 90 sh -c 'until grep -q ^005 *.dagman.log; do sleep 0.3; done' || :")
    assert run("cat story || :").splitlines() == [
        f"local as {user}",
        f"pre compute as {user}",
        f"chirp from {worker.hostname}",
        f"post compute 0 as {user}",
        f"scheduler as {user} got 42",
    ], run("tail -n 30 *.err *.dagman.out || :; condor_q -better-analyze")
    assert "(return value 0)" in run("cat *.dagman.log")
    history = f"condor_history {user} -constraint 'ChirpStage =!= undefined' -af ChirpStage"
    assert wait_until(lambda: run(history), 20) == "computed\n"
