import pytest
import yaml

from kiso_htcondor.load import load


@pytest.fixture
def experiment(tmp_path):
    """Return a function that writes and loads a file with the given machines."""

    def write(*machines, cidrs=("172.16.42.0/16",), **site):
        networks = [{"labels": ["net"], "cidr": cidr} for cidr in cidrs]
        document = {
            "sites": [
                {
                    "kind": "vagrant",
                    **site,
                    "resources": {"machines": machines, "networks": networks},
                }
            ],
            "deployment": {"htcondor": [{"kind": "personal", "labels": ["vagrant"]}]},
        }
        path = tmp_path / "experiment/experiment.yml"
        path.parent.mkdir(exist_ok=True)
        path.write_text(yaml.safe_dump(document))
        return load(path)

    return write
