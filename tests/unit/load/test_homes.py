"""Paths that begin with the home of a user who does not exist."""

from dataclasses import replace

import pytest

from kiso_htcondor.base.errors import InputError, StepError
from kiso_htcondor.load import load
from kiso_htcondor.plugin.hosts import _absolute
from kiso_htcondor.reconcile.admission import read_tokens
from kiso_htcondor.sites.testbed_api import open_api

PATH = "~nosuchuser/x"
MACHINES = "resources: {machines: [{labels: [a], address: 10.0.0.1}]}"
TESTBED = """sites:
  - kind: {kind}
    rc_file: {path}
    resources: {{machines: [{{labels: [a]}}], networks: [{{labels: [n], kind: FABNetv4}}]}}
deployment: {{htcondor: [{{kind: personal, labels: [a]}}]}}
"""
FILES = {
    **{k: TESTBED.format(kind=k, path=PATH) for k in ("chameleon", "chameleon-edge", "fabric")},
    "key": f"""sites:
  - kind: ssh
    key: {PATH}
    {MACHINES}
deployment: {{htcondor: [{{kind: personal, labels: [a]}}]}}
""",
    "key of an ssh_site's machine": f"""deployment:
  htcondor:
    - ssh_site: {{resources: {{machines: [{{labels: [a], address: 10.0.0.1, key: {PATH}}}]}}}}
      kind: personal
      labels: [a]
""",
    "config_file": f"""sites: [{{kind: ssh, {MACHINES}}}]
deployment:
  htcondor: [{{kind: personal, labels: [a], config_file: {PATH}}}]
""",
    "token_file": f"""sites: [{{kind: ssh, {MACHINES}}}]
deployment:
  htcondor: [{{kind: execute, labels: [a], join: {{manager: 10.0.0.9, token_file: {PATH}}}}}]
""",
}


@pytest.mark.parametrize("text", FILES.values(), ids=FILES)
def test_each_is_an_error_with_its_line(tmp_path, text):
    (file := tmp_path / "experiment.yml").write_text(text)
    with pytest.raises(InputError) as refusal:
        read_tokens(load(file))
    [problem] = [each for each in refusal.value.problems if "nosuchuser" in each.message]
    assert problem.place.line == 3


@pytest.mark.parametrize("path", ["~/absent", "~root/absent", "~folder/rc"])
def test_a_home_or_a_folder_that_exists_is_accepted(tmp_path, path):
    (tmp_path / "~folder").mkdir()
    (tmp_path / "~folder/rc").touch()
    (file := tmp_path / "experiment.yml").write_text(TESTBED.format(kind="fabric", path=path))
    assert load(file).nodes[0].settings["rc_file"] == path


def test_a_path_that_did_not_come_from_the_file_gives_no_traceback(tmp_path):
    (file := tmp_path / "experiment.yml").write_text(TESTBED.format(kind="fabric", path="rc"))
    [node] = load(file).nodes
    with pytest.raises(StepError, match="~nosuchuser/x does not exist"):
        open_api([replace(node, settings={"rc_file": PATH})], load(file))
    assert _absolute(PATH).endswith(PATH)
