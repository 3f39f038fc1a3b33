"""Projects that are not one flat folder, and inputs that the pool has already."""

import os

import pytest

from tests.live.lab import USER
from tests.live.pool import command
from tests.live.runs.folders import SUBMIT, folder_with, job, results

COPY = '#!/bin/sh\ncat "$1" >"$2"\n'


def test_a_dag_in_a_subfolder_runs_with_paths_from_the_top_beyond_it_and_absolute(pool):
    lab = pool.lab
    top = folder_with(lab, {"data/1.txt": "one\n", "data/2.txt": "two\n", "data/private": ""})
    project = top / "project"
    dag = """
        JOB first submit/first.sub
        VARS first number="1"
        JOB middle submit/second.sub
        JOB third submit/third.sub
        PARENT middle CHILD third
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


@pytest.mark.long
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


@pytest.mark.long
def test_jobs_that_write_by_absolute_path_lose_nothing_and_resume_after_a_move(pool):
    lab = pool.lab
    folder = folder_with(lab, {"all": "start\n", "out/keep": ""})
    (folder / "out/loop").symlink_to("..")
    script = f"""#!/bin/sh
        ls '{folder}/out' >/dev/null; sleep 2; [ $1 != 3 ] || exit 1
        echo $1 >>'{folder}/all'; echo $1 >'{folder}/out/same'
    """
    files = {"job.sh": script, "job.sub": SUBMIT.format(more="", count=4)}
    first = command(lab, "run", folder_with(lab, files, folder) / "job.sub", status=1)
    made = results(first)
    assert sorted(made["all"].split()) == ["0", "1", "2", "start"]
    assert sorted(text for name, text in made.items() if name.startswith("out/same")) == [
        "0\n",
        "1\n",
        "2\n",
    ]

    (folder / "job.sh").write_text(script.replace("exit 1", "true"))
    moved = folder.rename(folder.with_name(f"{folder.name} moved"))
    state = next(lab.home.glob(f"state/*/*/*/runs/{first['run']}.source.json"))
    state.write_text(state.read_text().replace(str(folder), str(moved)))
    again = command(lab, "resume", "--output", moved / "again")
    assert results(again)["all"].endswith("3\n")
