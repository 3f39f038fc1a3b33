import json
import re

import pytest

from kiso_htcondor.load import limits
from kiso_htcondor.load.schema import SCHEMA_FILE
from scripts.file_reference import PAGE, TABLE, with_fresh_tables
from tests.manual import blocks
from tests.unit.load.files import loaded

TEXT = PAGE.read_text("utf-8")


def test_the_tables_are_those_of_the_schema():
    assert with_fresh_tables(TEXT) == TEXT, "run scripts/file_reference.py"
    definitions = json.loads(SCHEMA_FILE.read_text())["definitions"]
    with_keys = {name for name, schema in definitions.items() if "properties" in schema}
    listed = {name for _, names in TABLE.findall(TEXT) for name in names.split()}
    assert listed == {"file", *with_keys}


@pytest.mark.parametrize("example", blocks("docs/reference/file.md", "yaml"), ids=lambda _: "")
def test_an_example_loads_with_no_notice(example):
    experiment = loaded(example)
    assert (len(experiment.pools), experiment.notices) == (1, ())


def test_the_stated_limits_are_the_real_ones():
    rows = re.findall(r"\| ([\d,]+)( MiB)? \|", TEXT.partition("## Limits")[2])
    assert [int(figure.replace(",", "")) * (2**20 if unit else 1) for figure, unit in rows] == [
        limits.FILE_BYTES,
        limits.CONFIG_FILE_BYTES,
        limits.NESTING,
        limits.VALUES,
        limits.NODES,
        limits.LABEL_USES,
        limits.STUDY_RUNS,
    ]
