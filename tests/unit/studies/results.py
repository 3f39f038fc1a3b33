"""Folders of results, with only what `compare` reads."""

import json

from kiso_htcondor.studies.folder import InstanceNote, write_note


def result(folder, seconds, *, values=None, succeeded=True, jobs="state\nsucceeded\n", **record):
    folder.mkdir(parents=True)
    summary = {
        "jobs": 1,
        "makespan_seconds": seconds,
        "seconds": {"median": 1},
        "wait_seconds": None,
    }
    usual = {"format": 1, "run": str(folder), "job": "job.sub", "arguments": [], "nodes": []}
    usual |= {"inputs": {}, "experiment": {}, "experiment_file": "experiment.yml"}
    document = usual | {"succeeded": succeeded, "summary": summary} | record
    (folder / "run.json").write_text(json.dumps(document))
    (folder / "jobs.csv").write_text(jobs)
    if values is not None:
        write_note(folder, InstanceNote("scaling", 0, values, ended=True, other_jobs=0))
    return folder
