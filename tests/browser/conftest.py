"""Real JupyterLab in Chromium. Tests ask for `lab`; see `lab.py` for what it can do."""

import pytest

from tests.browser.lab import CHROMIUM, running_lab


@pytest.fixture(scope="session")
def lab_session(tmp_path_factory):
    pytest.importorskip("playwright", reason="browser tests need Playwright")
    if CHROMIUM is None:
        pytest.skip("browser tests need Chromium on PATH, and there is none")
    with running_lab(tmp_path_factory.mktemp("lab")) as lab:
        yield lab


@pytest.fixture
def lab(lab_session):
    yield lab_session
    lab_session.close_notebook()
