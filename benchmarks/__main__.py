"""Runs the parts of the benchmark."""

import argparse

from benchmarks.autoscale import scaling, waking
from benchmarks.figures import summary
from benchmarks.files import files
from benchmarks.jobs import jobs, throughput
from benchmarks.large import large, stragglers
from benchmarks.large_queue import large_queue
from benchmarks.planning import planning
from benchmarks.pools import deploy, grow, installed, pools
from benchmarks.projects import environments, first_environment, unchanged
from benchmarks.record import record
from benchmarks.rehearsals import first_image, local
from benchmarks.runs import runs
from benchmarks.sweeps import large_sweep, study, sweeps

PARTS = (
    *(deploy, installed, first_image, local, pools, grow, jobs, throughput, files),
    *(planning, large, stragglers, large_queue, runs, record, waking, scaling),
    *(first_environment, environments, unchanged, sweeps, large_sweep, study),
)


def main():
    parts = {part.__name__: part for part in PARTS}
    parser = argparse.ArgumentParser("scripts/benchmark")
    parser.add_argument("--only", choices=list(parts), help="run one part, not all")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--nodes", type=int, nargs="+", default=[4, 16])
    parser.add_argument("--simulated", type=int, nargs="+", default=[1, 100, 256, 1000])
    parser.add_argument("--delay", type=int, default=0, help="round trip to the laptop, in ms")
    parser.add_argument("--no-built-in", action="store_true", help="deploy without that contender")
    options = parser.parse_args()
    for _ in range(options.runs):
        for name in [options.only] if options.only else parts:
            parts[name](options)
    print(summary())


main()
