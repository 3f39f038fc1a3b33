"""Projects that are not one flat folder, and inputs that the pool has already."""

import os

from tests.live.lab import USER
from tests.live.pool import command
from tests.live.runs.folders import folder_with, job, results

COPY = '#!/bin/sh\ncat "$1" >"$2"\n'


def test_a_dag_in_a_subfolder_runs_with_paths_from_the_top_beyond_it_and_absolute(pool):
    lab = pool.lab
    top = folder_with(lab, {"data/1.txt": "one\n", "data/2.txt": "two\n", "data/private": ""})
    project = top / "project"
    dag = """
        JOB first submit/first.sub
        VARS first number="1"
        JOB second submit/second.sub
        JOB third submit/third.sub
        PARENT second CHILD third
    """
    copies = f"executable = {project}/copy.sh\narguments = \"'{{}}' '{{}}'\"\nqueue\n"
    files = {
        "submit/flow.dag": dag,
        "submit/first.sub": "executable = copy.sh\narguments = $(number).txt first\n"
        f"initialdir = {project}/work\ntransfer_input_files = ../../data/$(number).txt\n"
        f'transfer_output_remaps = "first = {top}/data/made"\noutput = out\nqueue\n',
        "submit/second.sub": copies.format(project / "in put.txt", project / "work/between"),
        "submit/third.sub": copies.format(project / "work/between", "third"),
    }
    folder_with(lab, files | {"copy.sh": COPY, "in put.txt": "three\n", "work/keep": ""}, project)

    report = command(lab, "run", "submit/flow.dag", lab.folder / "experiment.yml", cwd=project)

    made = results(report)
    assert (made["work/between"], made["third"], made["work/out"]) == ("three\n", "three\n", "")
    assert made[f"outside{top}/data/made"] == "one\n"
    assert (project / "submit/second.sub").read_text() == files["submit/second.sub"]
    there = pool.head.run(
        f"find kiso-runs/{report['run']} -path '*/data/*' -printf '%f '", user=USER
    )
    assert sorted(there.stdout.split()) == ["1.txt", "made"]


def test_an_input_is_sent_and_kept_once_and_a_change_stays_in_its_run(pool):
    lab, head = pool.lab, pool.head
    file = job(lab, "[ -z $CHANGE ] || echo more >>data", more="transfer_input_files = data")
    file.with_name("data").write_bytes(os.urandom(5 << 20))

    first = command(lab, "run", file)
    changing = command(lab, "run", file, "--env", "CHANGE=1")
    last = command(lab, "run", file)

    assert all("uploading 0 file(s)" in each["stderr"] for each in (changing, last))
    assert ["data" in results(each) for each in (first, changing, last)] == [False, True, False]
    paths = " ".join(f"kiso-runs/{each['run']}/data" for each in (first, last))
    assert len(set(head.run(f"stat -c %i:%s {paths}", user=USER).stdout.split())) == 1
    assert head.run(f"cat {paths} | wc -c", user=USER).stdout == f"{10 << 20}\n"
    assert command(lab, "fetch", "--run", first["run"])["fetched"]
