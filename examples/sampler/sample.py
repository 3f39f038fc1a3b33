#!/usr/bin/env python3
"""Usage: sample.py SEED SECONDS. A Metropolis chain for the mean of measurements.txt."""

import json
import sys
import time
from pathlib import Path

import numpy

seed, seconds = int(sys.argv[1]), float(sys.argv[2])
data = numpy.loadtxt("measurements.txt")
chance = numpy.random.default_rng(seed)


def log_likelihood(mean):
    return -numpy.sum((data - mean) ** 2) / 2


chain, end = [data[0]], time.monotonic() + seconds
while time.monotonic() < end:
    mean = chain[-1]
    for _ in range(100):
        step = chance.normal(mean, 0.5)
        if numpy.log(1 - chance.random()) < log_likelihood(step) - log_likelihood(mean):
            mean = step
    chain.append(mean)

folder = Path("outdir", f"chain-{seed}")
folder.mkdir(parents=True)
result = {"samples": len(chain), "mean": numpy.mean(chain), "sd": numpy.std(chain)}
(folder / "result.json").write_text(json.dumps(result) + "\n")
