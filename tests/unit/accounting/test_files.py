import contextlib
import csv
import json
import subprocess
import sys
from types import SimpleNamespace

import pytest

from kiso_htcondor.accounting import Job, JobLog, Run, Setup, gather_setup, write_files
from kiso_htcondor.base.errors import StepError, UnreachableError
from kiso_htcondor.base.state import format_record, parse_record
from kiso_htcondor.load import load
from kiso_htcondor.remote.host import Host
from tests.stand_ins import event_log
from tests.stand_ins.event_log import START, evicted, exited, started, submitted
from tests.stand_ins.shell import ShellNode

EXPERIMENT = """
sites:
  - kind: ssh
    resources:
      machines:
        - {labels: [head], address: 10.0.0.1}
        - {labels: [dead], address: 10.0.0.2}  # password: hunter2
deployment:
  htcondor:
    - {kind: central-manager, labels: [head]}
    - {kind: submit, labels: [head]}
    - kind: execute
      labels: [head, dead]
      config: {NUM_CPUS: 8, DB_PASSWORD_2: hunter2, STARTER_JOB_ENVIRONMENT: HF_TOKEN=hunter2}
"""
SUMMARY = """# from /etc/condor/kiso-htcondor/10-pool
CCB_ADDRESS =
NUM_CPUS = 8
DB_PASSWORD_2 = hunter2
STARTER_JOB_ENVIRONMENT = HF_TOKEN=hunter2
SEC_TOKEN_ISSUER_KEY = kiso-htcondor
MY_SECRET @=end
   A = hunter2
@end
TWO_LINES @=end
   a
   b
@end
"""


def rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_the_tables_and_the_summary(tmp_path):
    job_log = JobLog()
    job_log.feed(
        submitted("1.0")
        + submitted("1.10")
        + started("1.0", START + 2)
        + evicted("1.0", START + 5)
        + started("1.0", START + 10, "execute-2")
        + exited("1.0", START + 30, cpu=10, memory=256)
    )
    run = Run("7", "a.sub", ["api_key=abc"], {"a.sub": "00ff"}, succeeded=False)
    write_files(tmp_path, job_log.jobs.values(), event_log.setup(2), run)

    done, waiting = rows(tmp_path / "jobs.csv")
    assert list(done.items())[:6] == [
        *(("id", "1.0"), ("state", "succeeded"), ("exit_code", "0")),
        *(("node", "execute-2"), ("seconds", "20.0"), ("cause", "")),
    ]
    assert (done["wait_seconds"], done["attempts"], done["used_cpus"]) == ("2.0", "2", "0.5")
    assert (waiting["process"], waiting["state"], waiting["started"]) == ("10", "idle", "")
    attempts = [(a["attempt"], a["node"], a["outcome"]) for a in rows(tmp_path / "attempts.csv")]
    assert attempts == [("1", "execute-1", "evicted"), ("2", "execute-2", "succeeded")]
    document = json.loads((tmp_path / "run.json").read_text())
    assert (document["inputs"], document["arguments"]) == ({"a.sub": "00ff"}, ["api_key=[secret]"])
    keys = ("makespan_seconds", "core_seconds", "wasted_core_seconds")
    assert [document["summary"][key] for key in keys] == [30, 23, 3]


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    formulas = ["=1+1", "+A1", "-n 3", "@SUM(A1)", " =1", "\t1", "\uff1d1"]
    harmless = ['a,"b"\r\n=c', "é雪"]
    jobs = [Job(f"1.{n}", "held", cause=text) for n, text in enumerate(formulas + harmless)]
    write_files(tmp_path, jobs, event_log.setup(1), Run())

    causes = [row["cause"] for row in rows(tmp_path / "jobs.csv")]
    assert causes == [f"'{text}" for text in formulas] + harmless


def test_a_file_that_cannot_be_written_is_named_and_leaves_no_draft(tmp_path):
    (tmp_path / "run.json").mkdir()
    with pytest.raises(StepError, match=r"run\.json cannot be written"):
        write_files(tmp_path, [], event_log.setup(1), Run())
    assert not list(tmp_path.glob(".*"))


def test_the_setup_has_each_node_and_no_secret(tmp_path):
    (tmp_path / "experiment.yml").write_text(EXPERIMENT)
    experiment = load(tmp_path / "experiment.yml")
    node = ShellNode(
        tmp_path,
        condor_version="echo '$CondorVersion: 25.0.3 2025-10-31 BuildID: 1 $'",
        condor_config_val=f"[ $1 = -summary ] && cat <<'END' || echo head\n{SUMMARY}END",
        condor_status="printf 'head 6\\nhead 2\\nother 4\\n'",
        **{"nvidia-smi": "echo 'NVIDIA A30, 24576 MiB, 550.54'"},
    )

    def dead():
        raise UnreachableError("it does not answer", "")

    channels = {"head-1": lambda: contextlib.nullcontext(node), "dead-1": dead}
    live = SimpleNamespace(host=lambda member: Host(channels[member.name]))
    setup = gather_setup(live, experiment, experiment.pools[0])
    write_files(tmp_path / "out", [], setup, Run())

    head, lost = setup.nodes
    assert (head.versions["htcondor"], head.slot_cpus) == ("25.0.3", 8)
    assert (head.gpus, lost.unread) == (["NVIDIA A30, 24576 MiB, 550.54"], "it does not answer")
    assert head.configuration == {
        "CCB_ADDRESS": "",
        "NUM_CPUS": "8",
        "DB_PASSWORD_2": "[secret]",
        "STARTER_JOB_ENVIRONMENT": "HF_TOKEN=[secret]",
        "SEC_TOKEN_ISSUER_KEY": "kiso-htcondor",
        "MY_SECRET": "[secret]",
        "TWO_LINES": "a\nb",
    }
    assert setup.experiment["deployment"]["htcondor"][2]["config"]["NUM_CPUS"] == 8
    assert not [file for file in (tmp_path / "out").iterdir() if "hunter2" in file.read_text()]
    assert parse_record(Setup, format_record(setup), "stored") == setup


def test_only_writing_the_report_loads_the_plotting_library():
    program = "import sys, kiso_htcondor.commands.report; sys.exit('matplotlib' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)
