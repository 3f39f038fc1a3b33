import pytest

from tests.unit.simulated.fakes import answering_at_once, simulated_builds
from tests.unit.simulated.laptop import Laptop

pytest.register_assert_rewrite("tests.unit.simulated.checks")


@pytest.fixture(params=["own machines", "disposable machines"])
def laptop(request, tmp_path, monkeypatch):
    laptop = Laptop(tmp_path, disposable=request.param == "disposable machines")
    for name, fake in (simulated_builds(laptop) | answering_at_once(laptop)).items():
        monkeypatch.setattr(f"kiso_htcondor.{name}", fake)
    return laptop


@pytest.fixture
def pool(laptop):
    """A manager, a submit node and two execute nodes, which are up."""
    laptop.up()
    return laptop
