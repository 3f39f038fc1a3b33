import pytest

from kiso_htcondor.errors import StepError
from kiso_htcondor.state import parse_state, state_folder


@pytest.mark.parametrize(("text", "cause"), [('{"format": 2}', "has format 2"), ("{", "damaged")])
def test_a_newer_or_damaged_record_is_refused(text, cause):
    with pytest.raises(StepError, match=cause):
        parse_state(text, "pool.json")


def test_a_rehearsal_keeps_its_state_apart(tmp_path):
    file = tmp_path / "experiment" / "experiment.yml"
    assert state_folder(file) != state_folder(file, local=True)
    assert file.parent not in state_folder(file).parents
