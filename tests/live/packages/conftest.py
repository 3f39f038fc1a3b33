import pytest

from tests.stand_ins.repositories import Repositories


@pytest.fixture(scope="module")
def repositories(module_lab, tmp_path_factory):
    with (
        Repositories(module_lab, tmp_path_factory.mktemp("repos")) as repositories,
        pytest.MonkeyPatch.context() as patch,
    ):
        for name, url in repositories.environment().items():
            patch.setenv(name, url)
        yield repositories
