import pytest

from tests.live.test_roles import molecule


@pytest.mark.long
def test_shared_dirs_scenario(lab):
    molecule(lab, "htcondor_shared_dirs", lab.add("node"))
