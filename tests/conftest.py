import signal
from datetime import date

import hypothesis
import pytest

from kiso_htcondor.model.releases import advisories

CLOSED_PORT = "http://127.0.0.1:9"

hypothesis.settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=50,
    deadline=None,
    database=None,
    suppress_health_check=[
        hypothesis.HealthCheck.too_slow,
        hypothesis.HealthCheck.function_scoped_fixture,
    ],
)
hypothesis.settings.load_profile("quick")

# A shell ignores Ctrl-C for what it runs in the background, and our commands would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="also run the tests marked `long`")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--long"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("long")])
        items[:] = [item for item in items if not item.get_closest_marker("long")]


@pytest.fixture(scope="session", autouse=True)
def _isolated_session(tmp_path_factory):
    """Keep even module-wide fixtures away from the vendors' sites and the user's own state."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KISO_HTCONDOR_VENDOR_URL", CLOSED_PORT)
        patch.setenv("KISO_HTCONDOR_PEGASUS_URL", CLOSED_PORT)
        patch.setenv("KISO_HTCONDOR_DOCKER_URL", CLOSED_PORT)
        patch.setenv("KISO_HTCONDOR_BASE_IMAGE", "127.0.0.1:9/none")
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        patch.setattr(advisories, "today", lambda: date(2026, 12, 31))
        for name in (
            "KISO_HTCONDOR_FILE",
            "KISO_HTCONDOR_LOCAL",
            "KISO_HTCONDOR_ENGINE",
            "SUDO_UID",
        ):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture(autouse=True)
def _isolated_state(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
