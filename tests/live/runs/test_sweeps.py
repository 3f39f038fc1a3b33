"""`sweep`, with tasks that fail, hang, are evicted and are held."""

import csv
import signal
import sys
from collections import Counter
from pathlib import Path

import pytest

from tests.live import mirrors
from tests.live.lab import USER, wait_until
from tests.live.pool import command
from tests.live.runs.folders import folder_with, job, listed, results, said, states
from tests.stand_ins.python_packages import wheel

TRAIN = """#!/bin/sh
printf '%s|' "$@" "$(cat data/given)" "$(ls | xargs)"
echo spoilt >data/given; mkdir plots; echo "$2" >plots/seed; rm README
echo "{\\"loss\\": $(($2 * $2)), \\"kind\\": \\"=x\\", \\"history\\": [1]}" >metrics.json
[ "$2" != 2 ] || echo '{"loss": ' >metrics.json
[ "$2" != 3 ] || { echo "cannot do $1" >&2; exit 3; }
"""
TABLE = "\ufeffname;unused\r\n007;\r\n\r\n\"$(id) 'a;b' {seed}\";\r\n"
ODD = "$(id) 'a;b' {seed}"
# Each start leaves a line on the worker. Task 40 waits until the test lets it go.
GATED = """#!/bin/sh
echo $1 >>/run/sweep/started
[ $1 != 40 ] || { echo waiting; until [ -e /run/sweep/go ]; do
    sleep 0.1; [ ! -e /run/sweep/print ] || echo >&2
done; }
echo done $1
"""


def sweep(pool, folder, *arguments, **options):
    file = pool.lab.folder / "experiment.yml"
    return command(pool.lab, "sweep", file, *arguments, cwd=folder, **options)


def pilots(report):
    return {(row["cluster"], row["process"]) for row in report["jobs"]}


@pytest.fixture
def gated(pool):
    """A sweep of 60 tasks on one slot, at the moment when task 40 waits."""
    pool.worker.run("rm -rf /run/sweep; install -d -m 777 /run/sweep")
    pool.worker.run("install -m 666 /dev/null /run/sweep/started")
    folder = folder_with(pool.lab, {"task.sh": GATED})
    flags = ["--grid", "n=0..59", "--cpus", "4", "--detach"]
    run = sweep(pool, folder, *flags, "--", "task.sh", "{n}")["run"]
    wait_until(lambda: starts(pool)["40"])
    yield run
    command(pool.lab, "cancel", "--run", run)


def starts(pool):
    return Counter(pool.worker.run("cat /run/sweep/started").stdout.split())


def running_pilot(pool):
    query = "condor_q -all -constraint 'JobUniverse == 5 && JobStatus == 2' -af:j Owner"
    return wait_until(lambda: pool.head.run(query).stdout).split()[0]


def test_each_task_has_its_own_files_and_failure_and_resume_runs_only_what_is_needed(pool):
    files = {"train.sh": TRAIN, "data/given": "as given", "README": "", "t.csv": TABLE}
    folder = folder_with(pool.lab, files)
    flags = ["--table", "t.csv", "--grid", "seed=1..3"]

    first = sweep(pool, folder, *flags, "--", "./train.sh", "{name}", "{seed}", "{{}}", status=1)

    rows, made = first["jobs"], results(first)
    assert [(row["task"], row["param.name"], row["param.seed"]) for row in rows[2:4]] == [
        (2, "007", "3"),
        (3, ODD, "1"),
    ]
    assert [row["metric.loss"] for row in rows] == [1, None, 9] * 2
    assert [row["state"] for row in rows] == ["succeeded", "succeeded", "failed"] * 2
    assert "metrics.json is malformed" in rows[1]["cause"]
    assert made["4/stdout"] == f"{ODD}|2|{{}}|as given|README data t.csv train.sh|"
    own = {name for name in made if name.startswith("0/")}
    assert own == {"0/stdout", "0/stderr", "0/metrics.json", "0/plots/seed", "0/data/given"}
    assert "cannot do 007" in said(first)
    assert pool.lab.cli("logs").stderr.endswith("\ncannot do 007\n")

    (folder / "train.sh").write_text("#!/bin/sh\necho mended $2\n")
    second = command(pool.lab, "resume", "--grid", "seed=0..3")

    assert [(row["param.seed"], row["attempts"]) for row in second["jobs"]] == [
        *[("1", 1), ("2", 1), ("3", 2)] * 2,
        *[("0", 1)] * 2,
    ]
    made = results(second)
    assert (made["2/stdout"], "2/metrics.json" in made) == ("mended 3\n", False)
    assert "as given" in made["0/stdout"]
    output = Path(second["output"])
    assert "loss against each parameter" in (output / "report.html").read_text()
    with (output / "jobs.csv").open() as table:
        row = next(csv.DictReader(table))
    assert (row["task"], row["param.name"], row["metric.kind"]) == ("0", "007", "'=x")


@pytest.mark.long
def test_short_tasks_share_jobs_and_long_ones_do_not(pool):
    folder = folder_with(pool.lab, {})
    folder.mkdir()

    short = sweep(pool, folder, "--grid", "n=1..1500", "--", "echo", "{n}")
    long = sweep(pool, folder, "--grid", "n=1..5", "--", "sh", "-c", "sleep 10.5 # {n}")
    mixed = sweep(pool, folder, "--grid", f"s={'0,' * 100}12,12,12,12", "--", "sleep", "{s}")

    assert (states(short), results(short)["1499/stdout"]) == ({"succeeded": 1500}, "1500\n")
    assert len(pilots(short)) <= 8
    assert len(pilots(long)) == 5
    last = mixed["jobs"][100:]
    assert max(row["started"] for row in last) < min(row["ended"] for row in last)
    assert listed(pool.lab, short["run"])["fetched"]
    assert short["run"] in command(pool.lab, "runs", "--prune")["pruned"]


@pytest.mark.long
def test_a_running_task_can_be_watched_and_an_eviction_loses_only_that_one(pool, gated):
    lab = pool.lab
    assert wait_until(lambda: command(lab, "logs")["stdout"]) == "waiting\n"
    tasks = command(lab, "jobs")["jobs"]
    assert [row["state"] for row in tasks] == ["succeeded"] * 40 + ["running"] + ["idle"] * 19
    assert (tasks[40]["task"], tasks[40]["node"]) == (40, "execute-1")

    pool.head.run(f"condor_vacate_job {running_pilot(pool)}")
    wait_until(lambda: starts(pool)["40"] == 2)
    following = lab.start_cli("logs", "40", "--follow")
    assert following.stdout.readline() == "waiting\n"
    pool.worker.run("touch /run/sweep/go")

    assert following.stdout.read().endswith("done 40\n")
    done = command(lab, "fetch", "--wait")
    assert starts(pool) == {str(n): 1 + (n == 40) for n in range(60)}
    assert (done["jobs"][40]["attempts"], results(done)["40/stdout"]) == (2, "waiting\ndone 40\n")


@pytest.mark.long
@pytest.mark.parametrize("victim", ["[.]kiso-dispatcher", "^condor_schedd"])
def test_a_running_task_outlives_a_crash_on_the_submit_node(pool, gated, victim):
    find = f"pgrep -f '{victim}'"
    dispatcher = pool.head.run("pgrep -f '[.]kiso-dispatcher'").stdout.strip()
    pool.head.run(f"kill -9 $({find})")
    again = "pgrep -f '[.]kiso-dispatcher'"
    pool.worker.run("touch /run/sweep/print")
    wait_until(
        lambda: pool.head.run(again, check=False).stdout.strip() not in ("", dispatcher), 200
    )
    pool.worker.run("touch /run/sweep/go")

    done = command(pool.lab, "fetch", "--wait")

    assert starts(pool) == {str(n): 1 for n in range(60)}
    assert [results(done)[f"{n}/stdout"] for n in (39, 40)] == ["done 39\n", "waiting\ndone 40\n"]


@pytest.mark.long
def test_cancel_keeps_what_has_ended_and_resume_runs_the_rest(pool, gated):
    wait_until(lambda: command(pool.lab, "logs")["stdout"] == "waiting\n")
    assert command(pool.lab, "cancel")["removed"] == 20
    assert states(command(pool.lab, "fetch")) == {"succeeded": 40, "removed": 20}
    assert pool.worker.run("pgrep -f '[t]ask.sh'", check=False).returncode
    pool.worker.run("touch /run/sweep/go")

    assert states(command(pool.lab, "resume")) == {"succeeded": 60}
    assert starts(pool) == {str(n): 1 + (n == 40) for n in range(60)}
    assert "nothing to run again" in command(pool.lab, "resume")["stderr"]


@pytest.mark.long
def test_a_task_that_hangs_or_kills_its_job_fails_alone(pool):
    script = "#!/bin/sh\ncase $1 in 20) sleep 99 ;; 30) kill -9 $PPID ;; 35) kill 0 ;; esac\n"
    folder = folder_with(pool.lab, {"task.sh": script})
    flags = ["--grid", "n=0..39", "--timeout", "2"]

    done = sweep(pool, folder, *flags, "--", "task.sh", "{n}", status=1)

    assert {row["task"]: row["cause"] for row in done["jobs"] if row["state"] != "succeeded"} == {
        20: "a timeout after 2 s",
        30: "its job ended with signal 9",
        35: "signal 15 (SIGTERM)",
    }
    assert "a longer --timeout" in said(done)


@pytest.mark.long
def test_tasks_that_fit_no_slot_are_told_and_resume_can_ask_for_less(pool):
    folder = folder_with(
        pool.lab, {"task.sh": "#!/bin/sh\necho $OMP_NUM_THREADS $CUDA_VISIBLE_DEVICES"}
    )
    words = ["--grid", "n=1..3", "--cpus", "64", "--gpus", "1"]

    told = sweep(pool, folder, *words, "--dry-run", "--", "task.sh", "{n}", status=1)
    stalled = sweep(pool, folder, *words, "--", "task.sh", "{n}", status=1)
    waiting = command(pool.lab, "jobs")["jobs"]
    done = command(pool.lab, "resume", "--cpus", "2")

    assert (told["job_count"], told["never_start"]) == (3, 3)
    assert all("more CPUs than any slot" in said(each) for each in (told, stalled))
    assert "with less --cpus" in said(stalled)
    assert all("more CPUs than any slot" in row["cause"] for row in waiting)
    assert results(done)["2/stdout"].startswith("2 GPU-")


@pytest.mark.long
def test_tasks_get_the_projects_packages_paths_and_large_files(pool, tmp_path):
    wheel(tmp_path, "tool", "1.0")
    script = (
        "import os, sys, tool\n"
        "print(open(sys.argv[1]).read(), open(sys.argv[2]).read(), os.environ['COLOUR'])\n"
        "open('big', 'wb').write(bytes(9_000_000)); open('../above', 'w'); open('stdout', 'w')\n"
        "os.mkdir('run-1'); os.symlink('run-1', 'latest'); os.symlink('../data', 'inputs')\n"
    )
    files = {"code/t.py": script, "requirements.txt": "tool", "data/a": "A", "data/b, c": "B"}
    top = folder_with(pool.lab, files)
    flags = ["--grid", f'file="{top}/data/b, c",../data/a', "--root", "..", "--env", "COLOUR=red"]
    words = [sys.executable, "t.py", "{file}", f"{top}/data/a"]

    done = sweep(pool, top / "code", *flags, "--", *words, env=mirrors.settings(tmp_path))

    made, own = results(done), Path(done["output"], "files/1")
    assert (made["0/stdout"], made["1/stdout"]) == ("B A red\n", "A A red\n")
    assert len(made["1/big"]) == 9_000_000
    names = {path.name for path in own.iterdir()}
    assert names == {"stdout", "stderr", "stdout.written", "big", "run-1", "latest", "outside"}
    assert (own / "latest").readlink() == Path("run-1")


@pytest.mark.long
def test_a_sweep_goes_on_without_the_laptop_and_another_one_fetches_it(pool, tmp_path):
    folder = folder_with(pool.lab, {"data": ""})
    words = ["--grid", "n=1..40", "--", "sh", "-c", "sleep 0.2; echo {n}"]
    started = pool.lab.start_cli("sweep", pool.lab.folder / "experiment.yml", *words, cwd=folder)
    assert any("submitted as run" in line for line in started.stderr)
    started.send_signal(signal.SIGKILL)
    wait_until(lambda: not pool.head.run("condor_q -af ProcId", user=USER).stdout)

    done = command(pool.lab, "fetch", "--output", tmp_path / "b", env={"XDG_STATE_HOME": tmp_path})

    assert (done["succeeded"], results(done)["39/stdout"]) == (True, "40\n")
    assert done["jobs"][39]["param.n"] == "40"


@pytest.mark.long
def test_a_submit_files_and_a_dags_own_variables_are_parameters(pool):
    script = 'echo "{\\"square\\": $(($1 * $1))}" >metrics.json'
    rows = 'rate, words from (\n007, say "hi" \\ there\n1.10, -5\n)'
    file = job(pool.lab, script, rows, "own = mine\ndescription = $(own)")
    dag = folder_with(
        pool.lab,
        {
            "a.dag": 'JOB one a.sub\nJOB two a.sub\nVARS one size="1"\n'
            'VARS two size="2" n="$(JOB)"\n',
            "a.sub": "executable = /bin/echo\narguments = $(size) $(n)\nqueue\n",
        },
    )

    plain, nodes = (command(pool.lab, "run", each) for each in (file, dag / "a.dag"))

    keys = ("param.rate", "param.words", "metric.square")
    assert [tuple(map(row.get, keys)) for row in plain["jobs"]] == [
        ("007", 'say "hi" \\ there', 0),
        ("1.10", "-5", 1),
    ]
    assert "unused" not in plain["stderr"]
    assert {row["dag_node"]: (row["param.size"], row["param.n"]) for row in nodes["jobs"]} == {
        "one": ("1", None),
        "two": ("2", "two"),
    }
