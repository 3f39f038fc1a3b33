"""Users' jobs on one small pool. The tests run in order, and the last ones change the pool."""

import json
import shutil
from types import SimpleNamespace

import pytest

from tests.live.lab import USER, wait_until
from tests.live.workloads.jobs import EXAMPLES, Job, copy_example, example_file, on
from tests.live.workloads.pegasus import CUSTOM_ATTRIBUTE, check_pegasus_habits
from tests.manual import commands, lines

# HTCondor's own discovery tool, making up two devices.
GPU_STAND_IN = {"GPU_DISCOVERY_EXTRA": "-extra -simulate:1,2"}


@pytest.fixture(scope="module")
def pool(module_lab):
    module_lab.install()
    head, gpu, desktop = module_lab.add("head", "gpu", "desktop")
    head.run("useradd -m -s /bin/sh alice; useradd -m -s /bin/sh bob")
    entries = example_file("gpu")["deployment"]["htcondor"]
    for entry, cpus in zip(entries[2:], (4, 1), strict=True):
        entry["config"] = {**GPU_STAND_IN, "NUM_CPUS": cpus}
    entries[2]["config"] |= CUSTOM_ATTRIBUTE
    labels = {head: ["manager", "submit"], gpu: ["gpu"], desktop: ["desktop"]}
    module_lab.write_experiment(labels, entries)
    module_lab.cli("up", check=True)
    # The fair share test's long queue fills `desktop` while the others run.
    backlog = Job(head, "alice", "backlog", "sleep 3", 200, requirements=on(desktop))
    nodes = {"head": head, "gpu": gpu, "desktop": desktop}
    return SimpleNamespace(**nodes, labels=labels, entries=entries, backlog=backlog)


@pytest.mark.long
def test_sweep_example(pool):
    lab = pool.head.lab
    ignore = shutil.ignore_patterns("experiment.yml")
    shutil.copytree(EXAMPLES / "sweep", lab.folder, ignore=ignore, dirs_exist_ok=True)
    for command in commands("docs/guides/workloads.md", "sweep.sub"):
        lab.run(*command, check=True)
    balances = sorted(lab.folder.glob("results/*/files/balance-*"))
    assert [f"{file.name}:{file.read_text().strip()}" for file in balances] == [
        "balance-0-1.txt:1000.00",
        "balance-10-1.txt:1100.00",
        "balance-10-2.txt:1210.00",
        "balance-100-3.txt:8000.00",
    ]


@pytest.mark.long
def test_dag_example_retries_and_resumes_from_its_rescue_file(pool):
    def run(script):
        return pool.head.run(f"cd dag; {script}", user=USER).stdout

    def run_dag(number):
        run("condor_submit_dag report.dag")
        wait_until(lambda: run("cat *.dagman.log").count("Job terminated") == number, 120)
        wait_until(lambda: not run(f"condor_q {USER} -af ClusterId"))
        return run("sed -n 's/.*DAG Node: //p' steps.log").split()

    copy_example(pool.head, USER, "dag")
    assert run_dag(1) == ["fetch", "fetch", "total"]
    run("test -e report.dag.rescue001; touch approved")
    assert run_dag(2) == ["fetch", "fetch", "total", "publish"]
    assert run("cat publish.out") == "The total is 55.\n"


@pytest.mark.long
def test_a_dag_with_the_habits_of_pegasus(pool):
    check_pegasus_habits(pool.head, "bob", pool.gpu)


def test_gpus_are_offered_unless_hidden(pool):
    query = "condor_status -constraint PartitionableSlot -af Machine 'TotalSlotGPUs ?: 0'"
    assert sorted(pool.head.run(query, user=USER).stdout.splitlines()) == ["desktop 0", "gpu 2"]


def test_gpu_example(pool):
    copy_example(pool.head, USER, "gpu")
    script = "cd gpu; condor_submit gpu.sub >&2; condor_wait -wait 120 gpu.log >&2; cat gpu.*.out"
    lines = pool.head.run(script, user=USER).stdout.splitlines()
    assert [line.rpartition("-")[0] for line in lines] == ["gpu gave this job GPU"] * 2


def test_a_job_gets_threads_for_its_cpus_and_no_gpu_unasked(pool):
    script = "echo $OMP_NUM_THREADS $MKL_NUM_THREADS $OPENBLAS_NUM_THREADS $CUDA_VISIBLE_DEVICES"
    job = Job(pool.head, "bob", "threads", script, request_cpus=2)
    assert job.output() == ["2 2 2 10000"]


def test_users_without_accounts_run_apart_from_each_other(pool):
    first = Job(
        pool.head, "alice", "first", "echo mine >notes; exec sleep 613", requirements=on(pool.gpu)
    )
    pid = wait_until(lambda: pool.gpu.run("pgrep -fx 'sleep 613' || :").stdout.strip())
    found = pool.gpu.run("find /var/lib/condor/execute -name notes -printf '%h %u'")
    folder, account = found.stdout.split()
    script = f"id -un; cat {folder}/notes 2>&1; kill -0 {pid} 2>&1; :"
    other, read, signalled = Job(
        pool.head, "bob", "second", script, requirements=on(pool.gpu)
    ).output()[:3]
    pool.head.run(f"condor_rm {first.cluster}", user="alice")
    assert account.startswith("condor-slot")
    assert other.startswith("condor-slot")
    assert other != account
    assert "Permission denied" in read
    assert "not permitted" in signalled


@pytest.mark.long
def test_a_second_user_need_not_wait_for_a_long_queue(pool):
    wait_until(lambda: "Job terminated" in pool.backlog.read("log"))
    job = Job(pool.head, "bob", "turn", "hostname", requirements=on(pool.desktop))
    assert job.output() == ["desktop"]
    assert pool.backlog.read("log").count("Job terminated") < 100
    pool.head.run(f"condor_rm {pool.backlog.cluster}", user="alice")


def test_only_the_administrator_sets_priorities(pool):
    pool.head.run("\n".join(lines("docs/guides/workloads.md", "condor_userprio")), user=USER)
    pool.head.run("condor_userprio -setfactor alice@kiso-htcondor 1", user="alice", check=False)
    query = "condor_userprio -negotiator -allusers -af Name PriorityFactor"
    factors = dict(map(str.split, pool.head.run(query, user="bob").stdout.splitlines()))
    assert round(float(factors["alice@kiso-htcondor"])) == 2000
    assert round(float(factors["bob@kiso-htcondor"])) == 1000


def test_pull_says_that_no_node_has_docker(pool):
    [pull] = commands("docs/guides/workloads.md", "kiso-htcondor pull")
    result = pool.head.lab.run(*pull)
    assert result.returncode == 1
    assert "no execute node has Docker" in result.stderr


@pytest.mark.long
def test_containers_say_that_they_cannot_share_and_their_jobs_still_run(pool):
    head, lab = pool.head, pool.head.lab
    pool.entries[0]["shared_dirs"] = ["/srv/our data"]
    pool.entries.append({"kind": "execute", "labels": ["submit"]})
    lab.write_experiment(pool.labels, pool.entries)
    result = lab.cli("up", "--json")
    [finding] = json.loads(result.stdout)["findings"]
    assert "container" in finding["cause"]
    assert "shared_dirs: []" in finding["fix"]
    assert f"these have sudo: {USER}." in result.stderr

    def where(folder, machine, **settings):
        return Job(head, "bob", folder, "id -un; pwd", requirements=on(machine), **settings)

    shared, home = where("/srv/our data/a", head), where("elsewhere", head)
    away = where("/srv/our data/b", pool.gpu)
    assert shared.output() == ["bob", "/srv/our data/a"]
    assert home.output()[0] == "bob"
    assert "/execute/" in home.output()[1]
    assert away.output()[0].startswith("condor-slot")
