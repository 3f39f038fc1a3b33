"""Tables as spreadsheets save them, and grids as people type them."""

import csv
import io
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kiso_htcondor.base.errors import InputError
from kiso_htcondor.load.report import Report
from kiso_htcondor.load.tables import read_table
from kiso_htcondor.model.sweep import Resources, Sweep
from kiso_htcondor.on_node.placeholders import filled
from kiso_htcondor.runs.project.sweep_parameters import SweepFlags, read_parameters

ROWS = (("007", "1.10"), ("café, noir", ""))


def table(content, name="t.csv"):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(Path(name), name, Report())


@pytest.mark.parametrize(
    "content",
    [
        'a,b\n007,1.10\n"café, noir",\n',
        "\ufeffa;b\r\n007;1.10\r\n;\r\n\r\ncafé, noir;\r\n",
        "a;b;;\r007;1.10;;\rcafé, noir;;;".encode("cp1252"),
        'a\tb\r\n007\t1.10\r\n"café, noir"\t\r\n'.encode("utf-16"),
        '\n,,\n a ,b\xa0\n007,1.10\n"café, noir",""\n \n',
        'a, b\n007, 1.10\n"café, noir", \n',
        "sep=|\na|b\n007|1.10\ncafé, noir|\n",
        '"","a","b"\n"1","007","1.10"\n"2","café, noir",""\n',
    ],
    ids=["plain", "excel", "old mac", "unicode text", "blanks", "spaced", "declared", "R"],
)
def test_a_table_reads_the_same_however_it_was_saved(content):
    read = table(content)
    assert (read.names, read.rows) == (("a", "b"), ROWS)


def test_one_column_keeps_its_decimal_commas():
    assert table("rate\n0,5\n1,25\n").rows == (("0,5",), ("1,25",))


@given(
    st.lists(st.tuples(*[st.text(' \n\t",;|{}$0aé').map("x{}".format)] * 2), min_size=1),
    st.sampled_from(",;\t|"),
)
def test_any_quoted_cell_arrives_as_it_is(rows, separator):
    csv.writer(text := io.StringIO(), delimiter=separator).writerows([("a", "b"), *rows])
    assert table(text.getvalue()).rows == tuple(rows)


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("", "t.csv: the table has no row"),
        ("a,b\n", "t.csv:1: the table has no row"),
        ("a,b\n1,2\n\n3\n", "t.csv:4: this row has 1 cell"),
        ("a,b\n1,2,3\n", "t.csv:2: this row has a value in a column that has no name"),
        ('a,b\n1,2\n"3,4\n5,6\n', "t.csv:3: this row cannot be read"),
        ("a,b,a\n1,2,3\n", "t.csv:1: the parameter 'a' is given twice"),
        ("seed\n1\n", "--grid seed: the parameter 'seed' is given at t.csv:1 too"),
        (b"PK\x03\x04", "t.csv:1: cannot read the table"),
    ],
)
def test_a_tables_mistake_has_its_line(content, said):
    Path("t.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    with pytest.raises(InputError, match=said):
        read_parameters(Sweep({"seed": "1"}, "t.csv"), ["true"])


@pytest.mark.parametrize(
    ("typed", "values"),
    [
        ("0.1, 0.010,007", ["0.1", "0.010", "007"]),
        ("1..3,7", ["1", "2", "3", "7"]),
        ("08..10", ["08", "09", "10"]),
        ("1..-1", ["1", "0", "-1"]),
        ("0..10..5", ["0", "5", "10"]),
        ('"64,64","1..2","",../data,a=b', ["64,64", "1..2", "", "../data", "a=b"]),
        ("a,b,", ["a", "b"]),
        ('"say ""a, b""",c', ['say "a, b"', "c"]),
    ],
)
def test_a_grids_values(typed, values):
    for grid in ([f"x={typed}"], {"x": values}):
        parameters, _ = read_parameters(SweepFlags(grid).over(Sweep()), ["{x}"])
        assert [value for [value] in parameters.tasks()] == values


@pytest.mark.parametrize(
    ("flags", "command", "said"),
    [
        (SweepFlags(["seed=1..5"]), "{sed}", r"Did you mean \{seed\}"),
        (SweepFlags(), "{}", "no parameter is called ''"),
        (SweepFlags(["x=1"]), "{x", "without a partner"),
        (SweepFlags(["x"]), "", "is not NAME=VALUES"),
        (SweepFlags(["x="]), "", "has no value"),
        (SweepFlags({"x": []}), "", "has no value"),
        (SweepFlags(["x=1", "x=2"]), "", "given twice"),
        (SweepFlags(["x=0.1..0.5"]), "", "not a range of whole numbers"),
        (SweepFlags(["x=1..999999999999"]), "", "limit of 1,000,000"),
        (SweepFlags(["x=1..1001", "y=1..1000"]), "", "1,001 x 1,000 tasks"),
        (SweepFlags(["x=1..9000", f"y={'y' * 30_000}"]), "", "characters"),
        (SweepFlags(memory="4 gigs"), "", "is not a size"),
        (SweepFlags(timeout=float("nan")), "", "cannot be nan"),
    ],
)
def test_a_sweeps_mistake(flags, command, said):
    with pytest.raises(InputError, match=said):
        read_parameters(flags.over(Sweep()), [command])


def test_flags_replace_only_what_they_name():
    first = SweepFlags({"a": range(2), "b": "x"}, cpus=2, memory="1.5GB").over(Sweep())
    second = SweepFlags(["b=x,y"], disk=20).over(first)
    assert second == Sweep({"a": "0..1..1", "b": "x,y"}, None, Resources(2, 1536, 20))
    parameters, [warning] = read_parameters(second, ["{a}"])
    assert list(parameters.tasks())[:3] == [("0", "x"), ("0", "y"), ("1", "x")]
    assert "no task is told its b" in warning.message


@given(st.text())
def test_a_value_stays_inside_its_word(value):
    assert filled(["{{{x}}}", "{{x}}"], {"x": value}) == [f"{{{value}}}", "{x}"]
