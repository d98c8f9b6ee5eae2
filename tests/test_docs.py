"""The manual's examples run, its links lead somewhere, and it names everything that is public."""

import re
from pathlib import Path

import pytest

import convlab as cl
from convlab.planner.request.options import CONSTRAINT_KEYWORDS, NO_EFFECT

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@pytest.mark.filterwarnings("ignore::convlab.ConvLabWarning")
@each_page
def test_examples_run_and_links_exist(page, tmp_path, monkeypatch):
    text, names = page.read_text(), {}
    monkeypatch.chdir(tmp_path)
    for example in re.findall(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        exec(example, names)
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_every_public_name_and_option_is_in_the_manual():
    words = set(re.findall(r"[\w.]+|\w+", " ".join(page.read_text() for page in PAGES)))
    words |= {part for word in words for part in word.split(".")}
    modules = (cl, cl.reference, cl.layouts, cl.multi, cl.rewrites, cl.views)
    public = [name for module in modules for name in module.__all__]
    assert {*public, *CONSTRAINT_KEYWORDS, *NO_EFFECT} - words == set()
