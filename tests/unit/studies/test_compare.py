"""`compare`, and the figures and the page that it shares with `study`."""

import csv
import shutil
from itertools import combinations

import pytest
from matplotlib.colors import to_rgb
from selenium.webdriver.common.by import By

from kiso_htcondor import Deployment, InputError
from kiso_htcondor.studies.comparison import of_folders
from kiso_htcondor.studies.figures import STYLES
from kiso_htcondor.studies.measurements import read_measurement
from kiso_htcondor.studies.series import charts
from tests.unit.accounting.test_page import MARKUP, browser  # noqa: F401
from tests.unit.studies.results import result


def compared(*folders):
    return of_folders(list(map(read_measurement, folders)))


def test_speed_up_and_efficiency_leave_failed_runs_out(tmp_path):
    times = [("2", 78, True), ("2", 82, True), ("8", 24, True), ("8", 26, True), ("8", 1, False)]
    folders = [
        result(tmp_path / str(number), seconds, values={"nodes": nodes}, succeeded=succeeded)
        for number, (nodes, seconds, succeeded) in enumerate(times)
    ]

    speedup, efficiency, makespan, _ = charts(comparison := compared(*folders))

    means = [chart.series[()]["8"].estimate.value for chart in (speedup, efficiency, makespan)]
    assert means == pytest.approx([3.2, 0.8, 25])
    assert (speedup.label, makespan.label) == ("Speed-up over 2 nodes (\u00d7)", "Makespan (s)")
    assert "means of 2 repetitions" in makespan.caption
    assert "95% confidence intervals (Student's t)" in makespan.caption
    assert [row["succeeded"] for row in comparison.rows(tmp_path)] == [True] * 4 + [False]


def test_a_metrics_mean_is_of_the_jobs_that_succeeded(tmp_path):
    jobs = (
        "state,metric.a,metric.ok,metric.word,metric.b\n"
        "succeeded,1,True,x,NaN\nsucceeded,2,False,y,1\nfailed,99,True,z,1\nsucceeded,,,,\n"
    )
    [row] = compared(result(tmp_path / "r", 1, jobs=jobs)).rows(tmp_path)
    metrics = {name: cell for name, cell in row.items() if name.startswith("metric.")}
    assert metrics == {"metric.a": 1.5, "metric.ok": 0.5, "metric.b": "nan"}


def settings(value):
    return {"deployment": {"htcondor": [{"kind": "execute", "config": {"NUM_CPUS": value}}]}}


@pytest.mark.parametrize(
    ("one", "other", "varied"),
    [
        ({}, {"inputs": {"experiment.yml": "a"}}, []),
        ({"arguments": ["jobs=1"]}, {"arguments": ["jobs=2"]}, ["jobs"]),
        ({"experiment": settings(1)}, {"experiment": settings(2)}, ["config.NUM_CPUS"]),
        ({}, {"nodes": [{"kinds": ["execute"]}]}, ["nodes"]),
        ({}, {"rehearsal": True}, ["rehearsal"]),
        ({"inputs": {"a.py": "1"}}, {"inputs": {"a.py": "2"}}, ["project"]),
    ],
)
def test_runs_that_differ_are_never_taken_for_repetitions(tmp_path, one, other, varied):
    comparison = compared(result(tmp_path / "a", 1, **one), result(tmp_path / "b", 2, **other))
    assert list(comparison.varied) == varied
    assert [run.repetition for run in comparison.runs] == [0, 0 if varied else 1]
    assert comparison.rows(tmp_path)[1].get("jobs") == ("2" if varied == ["jobs"] else 1)


def test_a_folder_that_cannot_be_read_or_written_is_refused(tmp_path):
    good, bad = result(tmp_path / "good", 1), result(tmp_path / "bad", 1, jobs="")
    (tmp_path / "paper/figures").mkdir(parents=True)
    for folders, said in (
        ([good, tmp_path / "absent"], "no such folder"),
        ([good, bad], r"jobs\.csv: it cannot be read"),
        ([good], "would replace its figures"),
    ):
        with pytest.raises(InputError, match=said):
            Deployment().compare(folders, output=tmp_path / "paper")


def test_series_differ_in_grey_print():
    greys = [sum(map(float.__mul__, to_rgb(colour), (0.3, 0.59, 0.11))) for colour, *_ in STYLES]
    assert min(abs(one - other) for one, other in combinations(greys[:4], 2)) > 0.12
    assert len({line for *_, line in STYLES}) == len(STYLES)
    assert len({marker for _, marker, _ in STYLES}) == len(STYLES)


def test_the_page_shows_users_text_as_text(tmp_path, browser):  # noqa: F811
    for number, word in enumerate([MARKUP, "=1+1"]):
        result(tmp_path / f"runs/{number}", 5, values={"word": word}, succeeded=bool(number))
    shutil.copytree(tmp_path / "runs/1", tmp_path / "runs/copy")

    done = Deployment().compare(tmp_path / "runs", output=tmp_path / "out")

    browser.get((done.output / "study.html").as_uri())
    assert browser.title == "scaling: 1 of 2 runs succeeded"
    assert MARKUP in browser.find_element(By.ID, "runs").text
    images = browser.find_elements(By.TAG_NAME, "img")
    assert [image.get_property("naturalWidth") > 0 for image in images] == [True, True]
    assert not browser.get_log("browser")
    assert all(path.stat().st_size for path in done.figures)
    with (done.output / "study.csv").open(encoding="utf-8") as table:
        assert [row["word"] for row in csv.DictReader(table)] == [MARKUP, "'=1+1"]
