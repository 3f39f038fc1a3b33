"""Runs a job, and prints the seconds of its upload and fetches, and the peak memory in MB."""

import resource
import sys
import time

from kiso_htcondor import Deployment
from kiso_htcondor.commands import run
from kiso_htcondor.runs import staging
from kiso_htcondor.runs.fetch.fetcher import Fetcher

TIMED = [
    (run, "read_request"),
    (staging, "upload"),
    (Fetcher, "fetch_settled"),
    (Fetcher, "fetch_all"),
]


def timed(function, seconds):
    def call(*arguments, **keywords):
        started = time.monotonic()
        result = function(*arguments, **keywords)
        seconds.append(time.monotonic() - started)
        return result

    return call


if __name__ == "__main__":
    seconds = []
    for owner, name in TIMED:
        setattr(owner, name, timed(getattr(owner, name), seconds))
    assert Deployment("experiment.yml").run(sys.argv[1]).succeeded
    print(sum(seconds), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
