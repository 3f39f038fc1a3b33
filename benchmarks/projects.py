"""Runs with an environment, and runs of a project that the pool has already."""

import contextlib
import os
import shutil
import subprocess
import sys
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor

from benchmarks import contenders
from benchmarks.figures import record, timed
from benchmarks.pools import fresh_nodes
from benchmarks.runs import fill
from tests.live import mirrors
from tests.live.lab import CLI, LAPTOP, USER
from tests.live.runs.folders import job
from tests.stand_ins.python_packages import wheel

PACKAGES = ("numpy", "scipy", "scikit-learn")
# What `python -m venv` does, for nodes whose Debian leaves ensurepip out.
BY_PIP = f"""
python3 -m venv --without-pip venv
venv/bin/python "$(echo /wheels/pip-*.whl)/pip" install -q --no-index -f /wheels pip
venv/bin/pip install -q --no-index -f /wheels {" ".join(PACKAGES)}
"""
UNPACK = "tar -xzf packed.tar.gz; venv/bin/python -c 'import numpy'; rm -r venv"
PEAK = "import os, sys; print(os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)[1:])"


def _received(node):
    return int(node.run("cat /sys/class/net/eth0/statistics/rx_bytes").stdout)


def _in_turns(lab, head, work, files, **options):
    for _ in range(3):
        for who, file in files.items():
            time.sleep(4)  # until the last job's claim is given up
            before = _received(head)
            timed(work, who, lambda file=file: lab.cli("run", file, check=True, **options))
            record(f"{work}, MB received", who, (_received(head) - before) / 10**6)


@contextlib.contextmanager
def _after_first_run():
    wheels = mirrors.wheels(*PACKAGES, "pip")
    declared, env = {"requirements.txt": "\n".join(PACKAGES), "a.py": ""}, mirrors.settings(wheels)
    with fresh_nodes(3, with_condor=True) as (lab, nodes):
        contenders.ours(lab, nodes)()
        for node in nodes:
            subprocess.run(["podman", "cp", wheels, f"{node.container_id}:/wheels"], check=True)
        with ThreadPoolExecutor() as threads:
            by_pip = threads.map(lambda node: node.run(BY_PIP, user=USER, timeout=900), nodes)
            timed("first run, 3 nodes", "pip", lambda: list(by_pip))
        on_each = 'request_memory = 512MB\nrequirements = Machine == strcat("node", 1 + ProcId)'
        file = job(lab, "test -d $VIRTUAL_ENV/lib/*/site-packages/sklearn", 2, on_each, declared)
        lab.cli("run", file, "--dry-run", env=env, check=True)  # which warms the laptop's cache
        os.sync()
        timed("first run, 3 nodes", "ours", lambda: lab.cli("run", file, env=env, check=True))
        yield lab, nodes, declared, env


def first_environment(_):
    with _after_first_run():
        pass


def environments(_):
    with _after_first_run() as (lab, nodes, declared, env):
        files = {"ours": job(lab, "", files=declared), "none": job(lab, "")}
        _in_turns(lab, nodes[0], "later run", files, env=env)

        file = job(lab, "python -c 'import numpy'", 100, "request_memory = 512MB", declared)
        timed("100 short jobs", "ours", lambda: lab.cli("run", file, env=env, check=True))
        nodes[0].run("tar -czf packed.tar.gz venv", user=USER)
        more = f"request_memory = 512MB\ntransfer_input_files = /home/{USER}/packed.tar.gz"
        file = job(lab, UNPACK, 100, more)
        timed("100 short jobs", "packed", lambda: lab.cli("run", file, check=True, timeout=3000))
        _large_environment(lab)


def _large_environment(lab):
    """Its one wheel comes from an index that the laptop alone may read."""
    (folder := lab.home / "index").mkdir()
    with (
        zipfile.ZipFile(wheel(folder, "large"), "a") as archive,
        archive.open("large/weights", "w", force_zip64=True) as member,
    ):
        member.writelines(os.urandom(10**6) for _ in range(3000))
    serve = (
        "import pathlib, sys; from tests.stand_ins.python_packages import index\n"
        f"with index(pathlib.Path({str(folder)!r}), {LAPTOP!r}, 'a:b') as server:\n"
        "    print(server.url, flush=True); sys.stdin.read()"
    )
    url = lab.start(sys.executable, "-c", serve, cwd=os.curdir).stdout.readline().strip()
    env = {"PIP_CONFIG_FILE": os.devnull, "PIP_FIND_LINKS": ""}
    env["PIP_INDEX_URL"] = url.replace("://", "://a:b@")
    file = job(lab, "large", files={"requirements.txt": "large"})
    said = lab.run(sys.executable, "-c", PEAK, *CLI, "run", file, env=env, timeout=3000)
    assert said.stdout.splitlines()[-1].startswith("(0, "), said.stderr
    peak = int(said.stdout.rpartition("ru_maxrss=")[2].partition(",")[0])
    record("an environment of 3 GB, MB", "ours", peak / 1024)


def unchanged(_):
    with fresh_nodes(2, with_condor=True) as (lab, nodes):
        contenders.ours(lab, nodes)()
        for work, count, size in (("1 GB", 1, 10**9), ("10,000 files", 10_000, 1000)):
            files = {"ours": job(lab, ""), "empty": job(lab, "")}
            fill(files["ours"].parent / "data", count, size)
            time.sleep(2)  # a file that is any newer is read again next time
            for file in files.values():
                lab.cli("run", file, check=True)
            os.sync()
            _in_turns(lab, nodes[0], f"second run, {work}", files)
            shutil.rmtree(files["ours"].parent)
