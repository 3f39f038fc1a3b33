import runpy
import shutil
import subprocess
from pathlib import Path

import yaml

EXAMPLE = Path(__file__).parents[2] / "examples/personal"


def test_the_workflows_jobs_make_the_tally(tmp_path, monkeypatch):
    """Pegasus's own API writes the workflow. Its jobs run here in order, without Pegasus."""
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(EXAMPLE / "workflow.py"))
    workflow = yaml.safe_load(Path("workflow.yml").read_text())
    for replica in workflow["replicaCatalog"]["replicas"]:
        shutil.copy(replica["pfns"][0]["pfn"], replica["lfn"])

    for job in workflow["jobs"]:
        subprocess.run([job["name"], *job["arguments"]], check=True)

    tally = [line.strip() for line in Path("tally.txt").read_text().splitlines()]
    assert tally == ["2 heron", "1 kestrel", "1 robin", "3 wren"]
    assert len(workflow["jobDependencies"]) == 3
