"""NFS, Docker, Apptainer and memory limits, between two virtual machines.

Emulation is slow, so all the jobs are submitted at once. The tests run in order.
"""

import json
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from tests.live.lab import USER, wait_until
from tests.live.pool import command
from tests.live.runs.folders import example, folder_with
from tests.live.vm import add_machines
from tests.live.workloads.jobs import Job, example_file, on

pytestmark = pytest.mark.long

SPACED = "/srv/our data"
IMAGE = "busybox:stable"
# On the worker, alice has another id, bob has no account, and carol's id is dave's.
SUBMITTERS = """
groupadd -g 1600 team
useradd -m -s /bin/sh -u 1500 -G team alice
useradd -m -s /bin/sh -u 1501 bob
useradd -m -s /bin/sh -u 1502 carol
useradd -m -s /bin/sh -u 1503 kiso
"""
WORKERS = "useradd -m -u 1700 alice; useradd -m -u 1502 dave"
MAKE_TREE = """
for folder in bin dev etc proc sys tmp var/tmp; do mkdir -p /srv/tree/$folder; done
cp /bin/busybox /srv/tree/bin
chroot /srv/tree /bin/busybox --install -s /bin
touch /srv/tree/etc/passwd /srv/tree/etc/group
hostname >/srv/tree/made-on
apptainer -q build --sandbox /srv/image /srv/tree
apptainer -q build /srv/image.sif /srv/tree
mkdir -p /etc/docker
echo '{"insecure-registries": ["10.71.0.0/16"]}' >/etc/docker/daemon.json
"""
WRITE = "id -u >written; cat input"


def on_each(machines, *scripts):
    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda machine, script: machine.run(script), machines, scripts))


@pytest.fixture(scope="module")
def pool(module_lab):
    [manager] = module_lab.add("manager")
    submit, worker = machines = add_machines(module_lab, "submit", "worker")
    on_each(machines, MAKE_TREE + SUBMITTERS, MAKE_TREE + WORKERS)
    document = example_file("docker")
    entries = document["deployment"]["htcondor"]
    entries[0]["shared_dirs"].append(SPACED)
    entries[0]["docker_volumes"]["tree"] = "/srv/tree:/host tree:ro"
    entries[2]["config"] = {"NUM_CPUS": 4}
    labels = {manager: ["manager"], submit: ["submit", "execute"], worker: ["execute"]}
    entries[0]["pegasus"] = False  # its packages cannot be had here

    def write(**pool_keys):
        entries[0] |= pool_keys
        sections = {"software": document["software"], "experiments": [{"kind": "pegasus"}]}
        module_lab.write_experiment(labels, entries, user="root", **sections)

    write()
    up = module_lab.cli("up", check=True, timeout=900)
    on_each(machines, *[f"tar -cC /srv/tree . | docker import - {IMAGE}"] * 2)
    return SimpleNamespace(
        lab=module_lab, manager=manager, submit=submit, worker=worker, up=up, write=write
    )


def in_new_folder(pool, user, folder, script=WRITE, **settings):
    """The worker has just seen that the folder does not exist, and `input` is not transferred."""
    pool.worker.run(f"test ! -e '{folder}'")
    pool.submit.run(f"umask 077; mkdir '{folder}'; echo fresh >'{folder}/input'", user=user)
    return Job(pool.submit, user, folder, script, requirements=on(pool.worker), **settings)


@pytest.fixture(scope="module")
def jobs(pool):
    def job(user, folder, script, **settings):
        return Job(pool.submit, user, folder, script, requirements=on(pool.worker), **settings)

    def contained(runtime, folder, **settings):
        script = (
            f"cat /made-on; echo $OMP_NUM_THREADS; touch '{SPACED}/{runtime}.id'\n"
            "touch '/host tree/new' 2>&1; :"
        )
        settings |= {"universe": "container", "transfer_container": "false"}
        return job("bob", folder, script, **settings)

    pool.submit.run("install -d -g team -m 770 /shared/team")
    return SimpleNamespace(
        alice=in_new_folder(pool, "alice", "/shared/alice", f"touch ../team/note; {WRITE}"),
        bob=in_new_folder(pool, "bob", f"{SPACED}/bob"),
        carol=job("carol", "/shared/carol", "id -un"),
        home=job("alice", "at-home", "id -u"),
        docker=contained("docker", "/shared/docker", container_image=f"docker://{IMAGE}"),
        apptainer=contained("apptainer", "at-home", container_image="/srv/image/"),
        sif=contained("sif", "at-home-too", container_image="/srv/image.sif"),
        greedy=job("alice", "greedy", "tail /dev/zero", request_memory=128),
    )


def owner(pool, path):
    return pool.submit.run(f"stat -c %U '{path}'").stdout.strip()


def test_up_warns_about_sudo_and_about_an_id_that_is_taken(pool):
    assert f"these have sudo: {USER}." in pool.up.stderr
    assert "user id 1502 belongs to dave" in pool.up.stderr


def test_jobs_write_to_a_new_folder_as_their_submitter_whatever_the_workers_ids(pool, jobs):
    assert jobs.alice.output() == jobs.bob.output() == ["fresh"]
    assert owner(pool, "/shared/alice/written") == owner(pool, "/shared/team/note") == "alice"
    assert owner(pool, f"{SPACED}/bob/written") == "bob"


def test_other_jobs_fall_back_to_file_transfer(jobs):
    assert jobs.home.output() == ["1500"]
    assert jobs.carol.output()[0].startswith("condor-slot")


def test_only_the_worker_may_mount_and_its_root_is_squashed(pool):
    exports = pool.submit.run("cat /var/lib/nfs/etab").stdout.splitlines()
    assert [line.split()[1].partition("(")[0] for line in exports] == [pool.worker.address] * 2
    pool.worker.run("touch /shared/by-root; grep ' /shared nfs4 ' /proc/mounts")
    assert owner(pool, "/shared/by-root") == "nobody"


def test_docker_example(pool, jobs):
    pool.lab.cli("run", example(pool.lab, "docker", "squares.sub"), check=True)
    assert pool.submit.run("cat /shared/results/*").stdout == "4\n9\n"
    assert owner(pool, "/shared/results/square-3.txt") == "kiso"


@pytest.mark.parametrize("runtime", ["docker", "apptainer", "sif"])
def test_container_jobs_see_the_folders(pool, jobs, runtime):
    image, threads, refusal = getattr(jobs, runtime).output()
    assert (image, threads) == ("worker", "1")
    assert "Read-only file system" in refusal
    assert owner(pool, f"{SPACED}/{runtime}.id") == "bob"


def test_a_job_over_its_memory_is_held(jobs):
    log = jobs.greedy.wait()
    assert "Job was held" in log, log
    assert "memory" in log.partition("Job was held")[2]


def test_of_a_sweeps_tasks_only_the_one_that_is_over_its_memory_fails(pool, module_lab):
    lab = module_lab
    folder = folder_with(lab, {"task.sh": "#!/bin/sh\n[ $1 != 6 ] || tail /dev/zero\n"})
    words = [
        lab.folder / "experiment.yml",
        "--grid",
        "n=0..9",
        "--memory",
        "128",
        "--",
        "task.sh",
        "{n}",
    ]

    done = command(lab, "sweep", *words, cwd=folder, status=1, timeout=600)

    assert [row["task"] for row in done["jobs"] if row["state"] != "succeeded"] == [6]
    assert [finding["code"] for finding in done["findings"]] == ["memory_exceeded"]


def test_jobs_call_docker_themselves_until_the_key_is_turned_off(pool):
    def call_docker(attempt):
        script = f'id -u; docker run --rm --network none -v "$PWD:/scratch" {IMAGE} cat /made-on'
        places = [("carol", pool.worker), ("alice", pool.worker), ("bob", pool.submit)]
        jobs = [Job(pool.submit, user, attempt, script, requirements=on(to)) for user, to in places]
        for job in jobs:
            job.wait(240)
        return jobs

    def members(machine):
        return machine.run("getent group docker | cut -d: -f4").stdout.strip().split(",")

    assert "any job is root on " in pool.up.stderr
    in_a_slot_account, with_mapped_ids, in_own_account = call_docker("allowed")
    slot_id, image = in_a_slot_account.output()
    assert (pool.worker.run(f"id -un {slot_id}").stdout[:11], image) == ("condor-slot", "worker")
    assert with_mapped_ids.output() == ["1500", "worker"]
    assert in_own_account.output() == ["1501", "submit"]
    assert not [name for name in members(pool.submit) + members(pool.worker) if "probe" in name]

    pool.write(docker_for_jobs=False)
    report = json.loads(pool.lab.cli("up", "--json", check=True).stdout)
    assert members(pool.submit) == members(pool.worker) == ["condor"]
    for job in call_docker("refused"):
        assert "(return value 0)" not in job.wait()
        assert "permission denied" in job.read("err")
    findings = json.loads(pool.lab.cli("doctor", "--json").stdout)["findings"]
    [finding] = [finding for finding in findings if "`docker_for_jobs: true`" in finding["fix"]]
    assert finding["cause"] == "it was refused at Docker's socket (and so for 2 more)"
    assert [n["changes"] for n in report["nodes"][1:]] == [["stop jobs from calling Docker"]] * 2


def test_a_second_up_changes_nothing(pool):
    report = json.loads(pool.lab.cli("up", "--json", check=True).stdout)
    assert [node["changes"] for node in report["nodes"]] == [[], [], []]


def causes(pool):
    findings = json.loads(pool.lab.cli("doctor", "--json").stdout)["findings"]
    return [(f["address"], f["cause"]) for f in findings if not f["job"]]


def test_doctor_finds_different_images_under_a_tag_and_pull_mends_that(pool):
    tag = f"{pool.submit.address}:5000/tool:latest"
    rename = f"docker tag {IMAGE} {tag}; docker rmi {IMAGE}"
    registry = (
        "sed -i '/^auth:/,/^[a-z]/{/^auth:/d;/^ /d}' /etc/docker/registry/config.yml\n"
        "systemctl start docker-registry\n"
        f"for try in $(seq 10); do docker push {tag} && break; sleep 2; done"
    )
    on_each([pool.submit, pool.worker], f"{rename}\n{registry}", rename)
    [(_, cause)] = causes(pool)
    assert f"different images under the tag {tag}" in cause

    pulled = json.loads(pool.lab.cli("pull", tag, "--json", check=True).stdout)
    first, second = (node["id"] for node in pulled["nodes"])
    assert first == second
    missing = pool.lab.cli("pull", tag.replace("latest", "absent"))
    assert missing.returncode == 1
    assert missing.stderr.count("Docker could not pull") == 2


def test_doctor_finds_a_docker_that_is_down(pool):
    pool.worker.run("systemctl stop docker.socket docker")
    assert causes(pool) == [
        (pool.worker.address, "Docker jobs cannot run here: Docker does not answer")
    ]


def test_mounts_return_after_both_machines_reboot(pool):
    pool.submit.run("condor_rm -all", check=False)
    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda machine: machine.reboot(), [pool.submit, pool.worker]))
    wait_until(lambda: pool.submit.run("condor_q", user="bob", check=False).returncode == 0, 200)
    # Nothing touches the mount before the job does.
    job = Job(pool.submit, "bob", "/shared/rebooted", "pwd", requirements=on(pool.worker))
    assert job.output() == ["/shared/rebooted"]


def test_down_keeps_the_users_files_and_nothing_else(pool):
    pool.worker.run("echo kept >/shared/last")
    pool.lab.cli("down", "--force", check=True, timeout=900)
    assert pool.submit.run("cat /shared/last; cat /var/lib/nfs/etab || :").stdout == "kept\n"
    traces = (
        "grep -h 'nfs4\\|condor-user' /proc/mounts /etc/passwd /etc/group; "
        f"ls -d /shared '{SPACED}' /var/lib/kiso-htcondor; "
        "find /etc/systemd/system -name '*mount' ! -lname /dev/null"
    )
    assert pool.worker.run(f"set +e; {traces}", check=False).stdout == ""
