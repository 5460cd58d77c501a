import pytest

from batten.present import report
from tests.present.browser import browser, firefox


@pytest.fixture(scope="session")
def chromium(tmp_path_factory):
    with browser(tmp_path_factory.mktemp("chromium")) as opened:
        yield opened


@pytest.fixture(scope="session")
def gecko(tmp_path_factory, request):
    if not request.config.getoption("--full"):
        pytest.skip("Firefox runs only with --full")
    with firefox(tmp_path_factory.mktemp("firefox")) as opened:
        yield opened


@pytest.fixture
def no_pictures(monkeypatch):
    """Drawing takes most of a report's time."""
    monkeypatch.setattr(report, "_picture", lambda panel, among: ("data:,", ""))
