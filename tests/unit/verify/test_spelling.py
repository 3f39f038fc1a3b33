from kiso_htcondor.load.statements import parse
from kiso_htcondor.verify.spelling import misspelled


def test_only_a_near_miss_that_nothing_uses_is_called_misspelled():
    text = "NUM_CPU = 2\nDC_ID = 1\nMEMORYS = 1\nRANK = $(MEMORYS)\nSTARTD.MEMORY = 5\n"
    [problem] = misspelled(parse(text, "own.conf"), {"NUM_CPUS", "MEMORY", "RANK"})
    assert (str(problem.place), problem.fix) == ("own.conf:1", "Did you mean NUM_CPUS?")
