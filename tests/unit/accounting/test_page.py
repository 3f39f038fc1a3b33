"""`report.html` in a real browser."""

import base64
import os
import shutil
from dataclasses import replace
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

from kiso_htcondor.accounting import JobLog, Run, write_files
from kiso_htcondor.accounting.plots import TimeAxis
from kiso_htcondor.accounting.summary import summarise
from tests.stand_ins import event_log
from tests.stand_ins.event_log import START, exited, held, started, submitted

MARKUP = "</pre></title><script>document.title='ran'</script><img src=x>{{7*7}}$\\x{$&雪"


@pytest.fixture(scope="module")
def browser():
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (program and driver):
        pytest.skip("needs chromium and chromedriver on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    flags = ["headless", "disable-gpu", "disable-quic", "no-first-run", "disable-sync"]
    flags += ["disable-background-networking", "disable-component-update", "window-size=1100,900"]
    flags += ["host-resolver-rules=MAP * ~NOTFOUND"]
    for flag in flags + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


def jobs_of(events):
    job_log = JobLog()
    job_log.feed(b"".join(events))
    return list(job_log.jobs.values())


@pytest.fixture
def show(browser, tmp_path):
    """Open the page, check what holds for any, and return its text."""

    def show(jobs, setup, run=None):
        write_files(tmp_path, jobs, setup, run or Run("1", "sweep.sub"))
        browser.get((tmp_path / "report.html").as_uri())
        ask = browser.execute_script
        assert browser.get_log("browser") == []  # the page's policy reports any load from outside
        assert ask("return [...document.images].every(image => image.naturalWidth > 0)")
        assert ask("return document.documentElement.scrollWidth <= innerWidth")
        assert ask("return document.body.scrollHeight") < 6000
        assert (tmp_path / "report.html").stat().st_size < 1_500_000
        return browser.find_element(By.TAG_NAME, "body").text

    return show


def figure_text(browser, section):
    url = browser.find_element(By.CSS_SELECTOR, f"#{section} img").get_attribute("src")
    svg = ElementTree.fromstring(base64.b64decode(url.partition(",")[2]))
    return [text.text for text in svg.findall(".//{*}text")]


@pytest.mark.parametrize(
    ("count", "nodes", "failed"),
    [(10, 2, "1"), (4000, 300, "198"), pytest.param(100_000, 32, "4,949", marks=pytest.mark.long)],
)
def test_the_page_is_whole_and_bounded_at_any_size(show, browser, count, nodes, failed):
    text = show(jobs_of(event_log.sweep(count, nodes)), event_log.setup(nodes))

    assert f"Jobs\n{count:,}\n" in text
    assert f"{failed} failed: exit code 3" in text
    assert ("Each bar is one attempt" in text) == (count == 10)
    labels = [label for label in figure_text(browser, "timeline") if "execute" in label]
    assert labels[0] == "execute-1"
    assert min(nodes, 40) <= len(labels) <= 48
    assert "offered by the pool" in figure_text(browser, "utilisation")
    assert "Memory, % of request" in figure_text(browser, "resources")


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([], "Jobs\n0\n"),
        ([submitted("1.0")], "Idle\n1\n"),
        ([submitted("1.0"), started("1.0")], "Running\n1\n"),
        ([submitted("1.0"), started("1.0"), exited("1.0")], "Makespan\n0 s\n"),
        ([submitted("1.0"), held("1.0", "no input")], "never started (1)"),
        ([exited(f"1.{n}", code=n + 1) for n in range(200)], "180 more jobs have 180 other causes"),
    ],
)
def test_runs_with_little_to_draw(show, events, expected):
    text = show(jobs_of(events), event_log.setup(1))
    assert expected in text
    assert "None" not in text


def test_text_from_jobs_stays_text(show, browser):
    [job] = jobs_of([submitted("1.0", dag_node=MARKUP), started("1.0"), held("1.0", MARKUP)])
    job.error_tail, job.attempts[0].node = MARKUP + "x" * 3000, "$\\x{$<&雪\x1b"
    setup = event_log.setup(1)
    setup = replace(setup, nodes=[replace(setup.nodes[0], processor=MARKUP)])
    text = show([job], setup, Run(MARKUP, MARKUP, notes=[MARKUP]))

    assert browser.title.startswith(MARKUP)
    assert text.count(MARKUP) >= 8
    assert not browser.find_elements(By.CSS_SELECTOR, "script, img[src=x]")
    assert "$\\x{$<&雪\ufffd" in figure_text(browser, "timeline")


def test_each_error_behind_an_exit_code_is_shown_once_and_without_secrets(show):
    jobs = jobs_of(exited(f"1.{n}", code=1) for n in range(3))
    for job, error in zip(jobs, ["no row 1", "no row 2", "refused API_KEY=hunter2"], strict=True):
        job.error_tail, job.arguments = f"Traceback\n{error}", "--password hunter2"
    text = show(jobs, event_log.setup(1))

    shown = [word for word in ("no row 1", "no row 2", "refused", "hunter2") if word in text]
    assert shown == ["no row 1", "refused"]


def test_a_notebooks_settings_neither_reach_the_figures_nor_change(tmp_path):
    with matplotlib.rc_context({"text.usetex": True, "font.size": 30}):
        write_files(tmp_path, jobs_of(event_log.sweep(1, 1)), event_log.setup(1), Run())
        assert matplotlib.rcParams["font.size"] == 30


def test_the_drawn_load_is_the_mean_number_of_cores():
    events = [started("1.0"), started("1.1", START + 25), exited("1.1", START + 50)]
    jobs = jobs_of([*events, exited("1.0", START + 100)])
    axis = TimeAxis(summarise(jobs))
    load = axis.load(*axis.of([job.last for job in jobs]), [1, 4])
    assert np.allclose(load.reshape(4, -1), [[1], [5], [1], [1]])
