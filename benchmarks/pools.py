"""Deploying pools, and growing one."""

import contextlib
import tempfile
import threading
from pathlib import Path

import psutil

from benchmarks import contenders
from benchmarks.delay import add_delay
from benchmarks.figures import record, timed
from tests.live.lab import Lab


@contextlib.contextmanager
def fresh_nodes(count, delay=0, *, with_condor=False):
    with tempfile.TemporaryDirectory() as folder, Lab(Path(folder)) as lab:
        if with_condor:
            lab.install()
        nodes = lab.add(*(f"node{number}" for number in range(count)))
        if delay:
            add_delay(lab, nodes[0].site, delay)
        yield lab, nodes


def deploy(options):
    for count in options.nodes:
        size = f"{count} nodes, {options.delay} ms" if options.delay else f"{count} nodes"
        with fresh_nodes(count, options.delay) as (lab, nodes):
            timed(f"fresh, {size}", "floor", contenders.floor(lab, nodes))
        with fresh_nodes(count, options.delay) as (lab, nodes):
            up = contenders.ours(lab, nodes)
            timed(f"fresh, {size}", "ours", up)
            timed(f"unchanged, {size}", "ours", up)
            timed(f"status, {size}", "ours", lambda: lab.cli("status", check=True))
            timed(f"one setting changed, {size}", "ours", contenders.one_setting(lab))
        if options.no_built_in:
            continue
        with fresh_nodes(count, options.delay) as (lab, nodes):
            install = contenders.built_in(lab, nodes)
            timed(f"fresh, {size}", "built-in", install)
            timed(f"unchanged, {size}", "built-in", lambda again=install: again(job=False))


def installed(options):
    work = "4 nodes whose image has the package"
    with fresh_nodes(4, options.delay) as (lab, nodes):
        timed(work, "floor", contenders.floor(lab, nodes))
    with fresh_nodes(4, options.delay, with_condor=True) as (lab, nodes):
        timed(work, "ours", contenders.ours(lab, nodes))


def pools(options):
    work = "fresh, 2 pools of 2 nodes"
    with fresh_nodes(4, options.delay) as (lab, nodes):
        timed(work, "one pool of 4", contenders.ours(lab, nodes))
    with fresh_nodes(4, options.delay) as (lab, nodes):
        timed(work, "ours", contenders.two_pools(lab, nodes))


def grow(_):
    with fresh_nodes(1) as (lab, nodes):
        timed("fresh, 1 node", "ours", contenders.ours(lab, nodes))
    with fresh_nodes(15) as (lab, nodes):
        timed("fresh, 15 nodes", "ours", contenders.ours(lab, nodes))
        nodes += lab.add("node15")
        timed("1 node added to 15", "ours", contenders.ours(lab, nodes))
        for batch in (range(16, 24), range(24, 32)):
            nodes += lab.add(*(f"node{number}" for number in batch))
        with peak_memory("16 nodes added to 16, MB"):
            timed("16 nodes added to 16", "ours", contenders.ours(lab, nodes))


@contextlib.contextmanager
def peak_memory(work, *, own=False):
    """Sample the proportional set size of our command and its Ansible. `own` is this process."""
    samples, done = [], threading.Event()

    def sample():
        while not done.wait(3):
            total = 0
            for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
                with contextlib.suppress(psutil.Error):
                    command = " ".join(process.cmdline())
                    if own or "kiso_htcondor up" in command or "ansible.cli.playbook" in command:
                        total += process.memory_full_info().pss
            samples.append(total / 2**20)

    threading.Thread(target=sample, daemon=True).start()
    yield
    done.set()
    record(work, "ours", max(samples))
