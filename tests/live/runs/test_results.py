"""Exit 0 means that every result is here, however the jobs wrote it."""

import io
import json
import os
import signal
import tarfile
import zipfile
from pathlib import Path

import pytest

from tests.live.lab import USER, wait_until
from tests.live.pool import command
from tests.live.runs.folders import job, listed, results, said, states

LOCAL = "universe = local\nshould_transfer_files = no"


def made(report):
    """The results, but for the logs and streams that every job here has."""
    usual = ("out.", "err.", "job.log")
    return {name: text for name, text in results(report).items() if not name.startswith(usual)}


def test_new_subfolders_arrive_and_what_is_left_is_named(pool):
    script = """set -e
    mkdir -p outdir/$1 .cache/x env/conda-meta big; echo $1 >outdir/$1/result.json
    echo >.cache/x/y; echo >env/conda-meta/y; echo >big/y; echo >/tmp/y
    tar -xzf packed.tgz; python3 -m zipfile -e packed.zip .; rm packed.zip.copy
    [ $1 = 1 ] || { echo new >tarred/new; echo changed >>data/changed; ln -s 0 outdir/latest; }
    """
    inputs = {"data/same": "s", "data/changed": "", ".kisoignore": "big/", "packed.zip.copy": ""}
    file = job(
        pool.lab,
        script,
        2,
        "transfer_input_files = data, packed.tgz, packed.zip, packed.zip.copy",
        inputs,
    )
    with tarfile.open(file.with_name("packed.tgz"), "w:gz") as tar:
        tar.addfile(tarfile.TarInfo("tarred/old"), io.BytesIO())
    with zipfile.ZipFile(file.with_name("packed.zip"), "w") as archive:
        archive.writestr("zipped/old", "old")
    report = command(pool.lab, "run", file, "--", "-spool")

    assert made(report) == {
        "outdir/0/result.json": "0\n",
        "outdir/1/result.json": "1\n",
        "tarred/new": "new\n",
        "data/changed": "changed\n",
    }
    assert Path(report["output"], "files/outdir/latest").readlink() == Path("0")
    left = "\n".join(report["notes"])
    for named in ("(caches): .cache/", "(environments): env/", "(.kisoignore): big/", "zipped/"):
        assert named in left


@pytest.mark.long
@pytest.mark.parametrize("named", ["", "transfer_output_files = result.txt"])
def test_each_copy_of_an_output_that_collides_arrives(pool, named):
    script = "echo $1 >result.txt; echo said $1; mkdir sub; echo $1 >sub/x; echo >own.$1"
    report = command(pool.lab, "run", job(pool.lab, script, 3, f"{named}\noutput = all.out"))

    files, names = made(report), ["result.txt", "all.out", *([] if named else ["sub/x"])]
    for number, row in enumerate(report["jobs"]):
        copies = [files.pop(f"jobs/{row['id']}/{name}") for name in names]
        assert [text.split()[-1] for text in copies] == [str(number)] * len(names)
    assert all(files.pop(name)[-2] in "012" for name in names)
    assert sorted(files) == ([] if named else ["own.0", "own.1", "own.2"])
    assert "Several jobs wrote all.out, result.txt" in report["notes"][0]


@pytest.mark.long
def test_a_dags_nodes_keep_their_outputs_and_a_renamed_one_leaves_the_results(pool):
    script = 'echo $1 >result.txt; mkdir -p deep/$1; echo "$SEED $WORD" >deep/$1/x'
    files = {
        "my.dag": "JOB a job.sub\nJOB b job.sub\nPARENT a CHILD b\nSCRIPT PRE b gate.sh\n",
        "gate.sh": "#!/bin/sh\nuntil [ -e go ]; do sleep 0.1; done; mv out.0 renamed\n",
    }
    file = job(pool.lab, script, more="arguments = $(JOB)\ngetenv = SEED", files=files)
    word = 'it\'s "$(X)" \\ a;b'
    first = command(
        *(pool.lab, "run", file.with_name("my.dag"), "--detach", "--env", f"WORD={word}"),
        env={"SEED": "1234"},
    )
    wait_until(lambda: "deep/a/x" in results(command(pool.lab, "fetch")))
    pool.head.run(f"cd kiso-runs/{first['run']}; mv result.txt scratch.txt", user=USER)
    assert "scratch.txt" in results(command(pool.lab, "fetch"))
    pool.head.run(f"cd kiso-runs/{first['run']}; mv scratch.txt final.txt; touch go", user=USER)
    report = command(pool.lab, "fetch", "--wait")

    files = results(report)
    assert [files[f"jobs/{row['id']}/result.txt"] for row in report["jobs"]] == ["a\n", "b\n"]
    assert files["deep/b/x"] == f"1234 {word}\n"
    assert {"final.txt", "scratch.txt", "my.dag.lock"} & files.keys() == {"final.txt"}
    assert Path(report["output"], "set-aside/1/scratch.txt").read_text() == "a\n"


def test_results_outside_the_folder_arrive_or_keep_the_pool(pool):
    script = (
        "echo 42; echo linked >/var/tmp/linked; ln -s /var/tmp/linked link; ln -s /etc/shadow no"
    )
    file = job(pool.lab, script, more=f"{LOCAL}\noutput = /var/tmp/answer.txt")
    first = command(pool.lab, "run", file, "--down", status=1)
    assert (first["fetched"], first["down"]) == (False, False)
    assert "'no'" in said(first)
    assert made(first) == {"outside/var/tmp/answer.txt": "42\n", "link": "linked\n"}

    pool.head.run(f"rm kiso-runs/{first['run']}/no", user=USER)
    assert command(pool.lab, "fetch", "--wait")["fetched"]


@pytest.mark.long
def test_a_job_that_cannot_send_a_result_fails_the_run_and_is_resumed(pool):
    file = job(pool.lab, "mkdir sub; echo x >sub/x; chmod 0 sub/x")
    first = command(pool.lab, "run", file, status=1)
    assert (first["fetched"], "sub/x: Permission denied" in said(first)) == (False, True)
    file.with_name("job.sh").write_text("#!/bin/sh\nmkdir sub; echo y >sub/x\n")
    assert made(command(pool.lab, "resume")) == {"sub/x": "y\n"}


@pytest.mark.long
def test_children_belong_to_the_run(pool):
    files = {
        "child.sub": "executable = child.sh\nerror = child.err\nqueue\n",
        "child.sh": '#!/bin/sh\nsleep 2; echo "child broke $WORD" >&2; exit 5\n',
    }
    file = job(pool.lab, "/usr/bin/condor_submit child.sub", more=LOCAL, files=files)
    first = command(pool.lab, "run", file, "--env", "WORD=it's", status=1)
    assert states(first) == {"succeeded": 1, "failed": 1}
    assert results(first)["child.err"] == "child broke it's\n"
    assert "child broke" in said(first)
    assert listed(pool.lab, first["run"])["states"] == states(first)

    file.with_name("child.sh").write_text("#!/bin/sh\nmkdir sub; echo mended >sub/x\n")
    second = command(pool.lab, "resume")
    assert (states(second), results(second)["sub/x"]) == ({"succeeded": 2}, "mended\n")
    submissions = json.loads(Path(second["output"], "run.json").read_text())["submissions"]
    assert len({each["inputs"]["child.sh"] for each in submissions}) == 2


@pytest.mark.long
def test_the_laptops_variables_reach_a_job_that_names_them(pool):
    more = "arguments = $ENV(SEED) $ENV(HOME) $ENV(NONE:default)\ngetenv = SEED, OS_PASSWORD"
    file = job(pool.lab, 'echo "$* [$SEED] [$OS_PASSWORD]"', more=more, files={"error": ""})
    refused = pool.lab.cli("run", file)
    assert (refused.returncode, "job.sub:8: $ENV(SEED)" in refused.stderr) == (2, True)
    report = command(pool.lab, "run", file, env={"SEED": "1234", "OS_PASSWORD": "secret"})
    assert results(report)["out.0"] == f"1234 /home/{USER} default [1234] []\n"
    assert "sending this computer's SEED\n" in report["stderr"]

    file.write_text(file.read_text().replace("queue 1", "queue 2"))
    assert "now makes 2 jobs" in pool.lab.cli("resume").stderr


@pytest.mark.long
def test_of_two_resumes_one_acts(pool, tmp_path):
    file = job(pool.lab, "exit 1", 2)
    first = command(pool.lab, "run", file, status=1)
    file.with_name("job.sh").write_text("#!/bin/sh\nsleep 1\n")
    other_laptop = {"XDG_STATE_HOME": tmp_path / "state"}
    resumes = [pool.lab.start_cli("resume", "--json", env=env) for env in ({}, {}, other_laptop)]
    for process in resumes:
        printed, complaint = process.communicate(timeout=120)
        assert process.returncode == 0, printed + complaint
        assert [row["attempts"] for row in json.loads(printed)["jobs"]] == [2, 2]
    assert "3" not in pool.head.run(f"ls /var/lib/kiso-htcondor/runs/{first['run']}").stdout.split()


@pytest.mark.long
def test_a_run_that_is_killed_while_it_submits_is_picked_up(pool, tmp_path):
    file = job(pool.lab, "", 3000, "hold = true")
    arguments = "run", file, "--detach", "--output", tmp_path / "out"
    process = pool.lab.start_cli(*arguments)
    pool.head.run("until pgrep -f 'condor_submit -[t]erse'; do sleep 0.01; done")
    os.killpg(process.pid, signal.SIGKILL)
    report = command(pool.lab, *arguments)

    assert "picking up run" in report["stderr"]
    assert states(report) == listed(pool.lab, report["run"])["states"] == {"held": 3000}
    assert len(pool.head.run("condor_q -allusers -af ProcId").stdout.split()) == 3000
    again = pool.lab.cli(*arguments)
    assert (again.returncode, "holds the results of run" in again.stderr) == (2, True)
    assert command(pool.lab, "cancel")["removed"] == 3000
    command(pool.lab, "fetch")


@pytest.mark.long
def test_a_damaged_or_edited_record_is_written_anew(pool):
    report = command(pool.lab, "run", job(pool.lab, "echo 42"))
    output = Path(report["output"])
    table = (output / "jobs.csv").read_bytes()
    (output / "jobs.csv").write_text("my notes")
    (output / "files/out.0").write_text("43\n")
    log = output / ".kiso-run/logs/1/jobs.log"
    log.write_text(log.read_text().replace("return value 0", "return value 7"))
    again = command(pool.lab, "fetch", "--wait")

    assert ((output / "jobs.csv").read_bytes(), results(again)["out.0"]) == (table, "42\n")
    assert {path.read_text() for path in (output / "set-aside/1").iterdir()} == {"my notes", "43\n"}
