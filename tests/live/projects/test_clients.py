"""Projects as their tools' own manuals have them, with the real packages, and with no edit."""

import json
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.live import conda, mirrors
from tests.live.lab import Lab
from tests.live.pool import EXECUTE, MANAGER, SUBMIT, command, entries, up
from tests.live.runs.folders import folder_with, results, states
from tests.stand_ins.python_packages import wheel

pytestmark = pytest.mark.long

CONDA = ("python 3.11.*", "numpy", "jq", "tqdm")
WHEELS = {
    "torch": (("torch==2.13.0", "numpy"), "3.11"),
    "pycondor": (("pycondor",), mirrors.NODES_PYTHON),
    "bilby": (("bilby_pipe", "setuptools"), mirrors.NODES_PYTHON),
    "snakemake": (
        ("snakemake", "snakemake-executor-plugin-htcondor", "setuptools"),
        mirrors.NODES_PYTHON,
    ),
    "dask": (("dask-jobqueue",), mirrors.NODES_PYTHON),
    "parsl": (("parsl",), mirrors.NODES_PYTHON),
}
SUBMIT_FILE = """executable = {}
arguments = $(Process)
output = out.$(Process)
error = err.$(Process)
request_memory = 1GB
queue 2
"""

FIXED = (
    "mass_ratio: 0.9, luminosity_distance: 1500, theta_jn: 0.4, psi: 1, phase: 1, ra: 1, dec: 0.5, "
    "geocent_time: 0, chi_1: 0, chi_2: 0"
)
TRAIN = """#!/usr/bin/env python3
import sys, torch
torch.manual_seed(int(sys.argv[1]))
x = torch.randn(256, 3)
y, model = x @ torch.tensor([[1.0], [2.0], [3.0]]), torch.nn.Linear(3, 1)
optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(200):
    optimiser.zero_grad()
    torch.nn.functional.mse_loss(model(x), y).backward()
    optimiser.step()
torch.save(model.state_dict(), f"model{sys.argv[1]}.pt")
print(sys.version_info[:2], model.weight.round().tolist())
"""
ENVIRONMENT = """name: study
channels: [conda-forge]
dependencies:
  - python=3.11
  - numpy
  - jq
  - tqdm
  - pip:
      - tool
variables: {GREETING: it's $here}
"""
WITH_CONDA = """#!/bin/sh
python -c 'import json, numpy, ssl; print(json.dumps([int(numpy.eye(3).trace())]))' | jq '.[0]'
tqdm --version >/dev/null && tool "$GREETING"
"""
PYCONDOR = """
from pycondor import Dagman, Job
folders = {name: f"condor/{name}" for name in ("submit", "output", "error", "log")}
dagman = Dagman("example", submit=folders["submit"])
first = Job("first", "savelist.py", dag=dagman, **folders)
for length in (10, 20):
    first.add_arg(f"--length {length}")
Job("second", "savelist.py", arguments="--length 30", dag=dagman, **folders).add_parent(first)
dagman.build(fancyname=False)
"""
SAVELIST = """#!/usr/bin/env python
import click
@click.command()
@click.option("--length", type=int)
def main(length):
    open(f"list{length}.txt", "w").write(str(sum(range(length))))
main()
"""
BILBY = f"""label = tiny
outdir = outdir
accounting = ligo.dev.o4.cbc.pe.bilby
detectors = [H1]
duration = 4
sampling-frequency = 512
gaussian-noise = True
n-simulation = 1
injection = True
injection-dict = {{chirp_mass: 30, {FIXED}}}
prior-dict = {{chirp_mass: Uniform(name='chirp_mass', minimum=28, maximum=32), {FIXED}}}
waveform-approximant = IMRPhenomD
distance-marginalization = False
time-marginalization = False
sampler = dynesty
sampler-kwargs = {{nlive: 20, dlogz: 2, sample: unif, check_point_plot: False}}
transfer-files = True
request-memory = 2
request-memory-generation = 2
request-disk = 1
"""
SNAKEFILE = """
rule all:
    input: "results/total.txt"
rule count:
    input: "data/{name}.txt"
    output: "results/{name}.count"
    shell: "wc -w <{input} >{output}"
rule total:
    input: expand("results/{name}.count", name=["a", "b"])
    output: "results/total.txt"
    run:
        open(output[0], "w").write(str(sum(int(open(each).read()) for each in input)))
"""
DASK = """
import socket
from dask.distributed import Client
from dask_jobqueue import HTCondorCluster
if __name__ == "__main__":
    cluster = HTCondorCluster(cores=1, memory="500MB", disk="100MB")
    with cluster, Client(cluster) as client:
        cluster.scale(jobs=2)
        squares = client.gather(client.map(lambda n: n * n, range(10)))
        print(sum(squares), client.submit(socket.gethostname).result())
"""
PARSL = """
import parsl
from parsl.executors import HighThroughputExecutor
from parsl.providers import CondorProvider
@parsl.python_app
def where(n):
    import socket
    return n * n, socket.gethostname()
executor = HighThroughputExecutor(provider=CondorProvider(), max_workers_per_node=1)
with parsl.load(parsl.Config(executors=[executor])):
    print(*where(7).result())
"""


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    for name in WHEELS:  # before any host starts
        settings(name)
    with Lab(tmp_path_factory.mktemp("lab")) as lab:
        lab.install()
        head, worker = lab.add("head", "worker")
        kinds = entries(execute={"config": {"NUM_CPUS": 4}})
        lab.write_experiment({head: [MANAGER, SUBMIT], worker: [EXECUTE]}, kinds)
        up(lab)
        yield SimpleNamespace(lab=lab, head=head, worker=worker)


def wheels_for(name):
    requirements, python = WHEELS[name]
    return mirrors.wheels(*requirements, python=python)


def settings(name):
    return mirrors.settings(wheels_for(name), mirrors.channels(*CONDA))


def start(pool, name, folder, verb, *words):
    """From the project's own folder."""
    env = settings(name) | {"KISO_HTCONDOR_FILE": pool.lab.folder / "experiment.yml"}
    return command(pool.lab, verb, *words, cwd=folder, env=env, timeout=900)


def own_environment(name, folder):
    """As its user would make one, to write the DAG with."""
    python = conda.python(mirrors.NODES_PYTHON) / "bin/python"
    subprocess.run([python, "-m", "venv", "--without-pip", folder / ".venv"], check=True)
    install = ["uv", "pip", "install", "-q", "--no-index", "--find-links", wheels_for(name)]
    subprocess.run([*install, "-r", "requirements.txt"], cwd=folder, check=True)
    return folder / ".venv/bin"


def test_pytorch_trains_with_the_python_that_the_project_asks_for(pool):
    project = '[project]\nname = "net"\nversion = "1"\nrequires-python = "==3.11.*"\n'
    files = {"pyproject.toml": project + 'dependencies = ["torch", "numpy"]\n', "train.py": TRAIN}
    folder = folder_with(pool.lab, files | {"train.sub": SUBMIT_FILE.format("train.py")})
    made = results(start(pool, "torch", folder, "run", "train.sub"))
    assert made["out.0"] == made["out.1"] == "(3, 11) [[1.0, 2.0, 3.0]]\n"
    assert made["model1.pt"]


def test_a_conda_environment_has_its_programs_its_wheels_and_its_variables(pool, tmp_path):
    files = {"environment.yml": ENVIRONMENT, "job.sh": WITH_CONDA}
    folder = folder_with(pool.lab, files | {"job.sub": SUBMIT_FILE.format("job.sh")})
    env = mirrors.settings(wheel(tmp_path, "tool").parent, mirrors.channels(*CONDA))
    report = command(pool.lab, "run", folder / "job.sub", env=env)
    assert results(report)["out.1"] == "3\ntool 1.0 it's $here\n"


def test_a_dag_of_pycondor(pool):
    files = {"requirements.txt": "pycondor\n", "make.py": PYCONDOR, "savelist.py": SAVELIST}
    folder = folder_with(pool.lab, files)
    subprocess.run(
        [own_environment("pycondor", folder) / "python", "make.py"], cwd=folder, check=True
    )
    made = results(start(pool, "pycondor", folder, "run", "condor/submit/example.submit"))
    assert [made[f"list{length}.txt"] for length in (10, 20, 30)] == ["45", "190", "435"]


def test_an_analysis_of_bilby_pipe(pool):
    folder = pool.lab.folder / "bilby"  # it takes no space in a path
    folder_with(pool.lab, {"requirements.txt": "bilby_pipe\n", "tiny.ini": BILBY}, folder)
    programs = own_environment("bilby", folder)
    environment = {"PATH": f"{programs}:/usr/bin:/bin", "HOME": pool.lab.home}
    pool.lab.run(programs / "bilby_pipe", "tiny.ini", cwd=folder, env=environment, check=True)
    report = start(pool, "bilby", folder, "run", "outdir/submit/dag_tiny.submit")
    assert states(report).keys() == {"succeeded"}
    assert any(Path(report["output"], "files/outdir/result").glob("*result*"))


def test_a_snakefile(pool):
    files = {"requirements.txt": "snakemake\nsnakemake-executor-plugin-htcondor\n"}
    files |= {"Snakefile": SNAKEFILE, "data/a.txt": "one two\n", "data/b.txt": "three\n"}
    folder = folder_with(pool.lab, files)
    report = start(pool, "snakemake", folder, "exec", "--", "snakemake", "--executor", "htcondor")
    assert (results(report)["results/total.txt"], states(report)) == ("3", {"succeeded": 4})


@pytest.mark.parametrize(
    ("name", "script", "printed"),
    [("dask", DASK, "285 worker\n"), ("parsl", PARSL, "49 worker\n")],
    ids=["dask", "parsl"],
)
def test_a_script_that_starts_its_own_workers(pool, name, script, printed):
    requirements = "\n".join(WHEELS[name][0])
    folder = folder_with(pool.lab, {"requirements.txt": requirements, "driver.py": script})
    report = start(pool, name, folder, "exec", "--", "python", "driver.py")
    assert results(report)["stdout"] == printed
    assert len(report["jobs"]) > 1
    assert json.loads(Path(report["output"], "run.json").read_text())["succeeded"]
