import shutil
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[3] / "examples"


@pytest.fixture
def experiment_file(tmp_path, monkeypatch):
    """The distributed example, in the current folder."""
    monkeypatch.chdir(tmp_path)
    return Path(shutil.copy(EXAMPLES / "distributed/experiment.yml", tmp_path))
