"""Runs the parts of the benchmark, and prints medians, ranges and ratios."""

import argparse
import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from pathlib import Path

from benchmarks import contenders
from benchmarks.delay import add_delay
from kiso_htcondor.table import table
from tests.live.lab import CLI, Lab

figures = defaultdict(list)


def record(work, who, value):
    figures[work, who].append(value)
    print(f"{work}, {who}: {value:.2f}", file=sys.stderr, flush=True)


def timed(work, who, action):
    started = time.monotonic()
    action()
    record(work, who, time.monotonic() - started)


@contextlib.contextmanager
def fresh_nodes(count, delay=0):
    with tempfile.TemporaryDirectory() as folder, Lab(Path(folder)) as lab:
        nodes = lab.add(*(f"node{number}" for number in range(count)))
        if delay:
            add_delay(lab, nodes[0].site, delay)
        yield lab, nodes


def deploy(options):
    for count in options.nodes:
        size = f"{count} nodes" + f", {options.delay} ms" * bool(options.delay)
        with fresh_nodes(count, options.delay) as (lab, nodes):
            timed(f"fresh, {size}", "floor", contenders.floor(lab, nodes))
        with fresh_nodes(count, options.delay) as (lab, nodes):
            up = contenders.ours(lab, nodes)
            timed(f"fresh, {size}", "ours", up)
            timed(f"unchanged, {size}", "ours", up)
            timed(f"status, {size}", "ours", lambda: lab.cli("status", check=True))
        with fresh_nodes(count, options.delay) as (lab, nodes):
            install = contenders.built_in(lab, nodes)
            timed(f"fresh, {size}", "built-in", install)
            timed(f"unchanged, {size}", "built-in", lambda again=install: again(job=False))


def grow(_):
    with fresh_nodes(1) as (lab, nodes):
        timed("fresh, 1 node", "ours", contenders.ours(lab, nodes))
    with fresh_nodes(15) as (lab, nodes):
        contenders.ours(lab, nodes)()
        nodes += lab.add("node15")
        timed("1 node added to 15", "ours", contenders.ours(lab, nodes))
        for batch in (range(16, 24), range(24, 32)):
            nodes += lab.add(*(f"node{number}" for number in batch))
        with peak_memory("16 nodes added to 16, MB"):
            timed("16 nodes added to 16", "ours", contenders.ours(lab, nodes))


@contextlib.contextmanager
def peak_memory(work):
    """Sample the proportional set size of our command and its Ansible."""
    samples, done = [], threading.Event()

    def sample():
        while not done.wait(1):
            total = 0
            for process in Path("/proc").glob("[0-9]*"):
                with contextlib.suppress(OSError, IndexError):
                    command = (process / "cmdline").read_bytes()
                    if b"kiso_htcondor\0up" in command or b"ansible.cli.playbook" in command:
                        total += int(
                            (process / "smaps_rollup").read_text().split("Pss:")[1].split()[0]
                        )
            samples.append(total / 1024)

    threading.Thread(target=sample, daemon=True).start()
    yield
    done.set()
    record(work, "ours", max(samples))


def files(_):
    def run(work, *arguments):
        started = time.monotonic()
        process = subprocess.Popen([*CLI, *arguments], stdout=subprocess.DEVNULL)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        assert process.returncode == 0
        record(work, "ours", time.monotonic() - started)
        return usage.ru_maxrss / 1024

    run("--help", "--help")
    run("check, 4 nodes", "check", "examples/distributed/experiment.yml")
    for count in (5000, 10000):
        machines = "".join(
            f"    - {{labels: [{'e' if n else 'm'}], address: 10.0.{n // 250}.{n % 250 + 1}}}\n"
            for n in range(count)
        )
        with tempfile.NamedTemporaryFile("w", suffix=".yml") as file:
            file.write(f"sites:\n- kind: ssh\n  resources:\n    machines:\n{machines}")
            file.write("deployment:\n  htcondor:\n")
            for kind, label in (("central-manager", "m"), ("submit", "m"), ("execute", "e")):
                file.write(f"  - {{kind: {kind}, labels: [{label}]}}\n")
            file.flush()
            run(f"check, {count} nodes", "check", file.name)
            megabytes = run(f"plan, {count} nodes", "plan", file.name)
            record(f"plan, {count} nodes, MB", "ours", megabytes)


def summary():
    def spread(values):
        return f"{statistics.median(values):.2f} ({min(values):.2f} to {max(values):.2f})"

    rows = []
    for work in dict.fromkeys(work for work, _ in figures):
        ours, *others = (figures.get((work, who)) for who in ("ours", "built-in", "floor"))
        ratios = [
            values and f"{statistics.median(ours) / statistics.median(values):.2f}"
            for values in others
        ]
        rows.append((work, *(values and spread(values) for values in (ours, *others)), *ratios))
    return table(("SECONDS", "OURS", "BUILT-IN", "FLOOR", "X BUILT-IN", "X FLOOR"), rows)


def main():
    parts = {part.__name__: part for part in (deploy, grow, files)}
    parser = argparse.ArgumentParser("scripts/benchmark")
    parser.add_argument("--only", choices=list(parts), help="run one part, not all")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--nodes", type=int, nargs="+", default=[4, 16])
    parser.add_argument("--delay", type=int, default=0, help="round trip to the laptop, in ms")
    options = parser.parse_args()
    for _ in range(options.runs):
        for name in [options.only] if options.only else parts:
            parts[name](options)
    print(summary())


main()
