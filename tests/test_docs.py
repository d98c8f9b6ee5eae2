"""The manual's examples run, its links lead somewhere, and it shows everything that is public."""

import re
from collections import Counter
from importlib.util import find_spec

import pytest

from convlab.planner.request.options import CONSTRAINT_KEYWORDS, NO_EFFECT
from tests.release.surface import MODULES, PAGES, ROOT, code_in, names_of, surface

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
FENCE = re.compile(r"^```(python|py)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def is_installed(example):
    return all(map(find_spec, re.findall(r"^(?:import|from) (\w+)", example, re.MULTILINE)))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.filterwarnings("ignore::convlab.ConvLabWarning")
@each_page
def test_examples_run(page, tmp_path, monkeypatch):
    """A `py` fence needs an optional library, and runs wherever that is installed."""
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, example in FENCE.findall(page.read_text()):
        if language == "python" or is_installed(example):
            exec(example, names)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        goal = page.parent / path if path else page
        if not goal.exists() or (anchor and anchor not in anchors(goal)):
            broken.append(f"{path}#{anchor}")
    assert broken == []


def not_shown(pages):
    """Only code font counts. A name with several owners, such as `save`, needs its module too."""
    code = [each for page in pages for each in code_in(page)]
    text, owners = "\n".join(code), Counter(path.rpartition(".")[2] for path in surface())
    bare = {word for each in code for word in re.findall(r"^[\w.]+", each)}
    missing = {*CONSTRAINT_KEYWORDS, *NO_EFFECT} - set(re.findall(r"[\w.]+", text))
    for module in MODULES:
        short = module.__name__.rpartition(".")[2]
        prefix = "(?:cl|convlab)" if short == "convlab" else short
        shown = {name for name in bare if owners[name] == 1}
        shown |= set(re.findall(rf"(?=\b{prefix}\.(\w+))", text))
        missing |= {f"{short}.{name}" for name in names_of(module) if name not in shown}
    return missing


def test_every_public_name_and_option_is_in_the_manual():
    assert not_shown([page.read_text() for page in PAGES]) == set()


def test_a_word_in_prose_or_another_modules_name_does_not_count():
    missing = not_shown(["Save the plan with `plan.save(path)`, after `cl.multi.plan(layers)`."])
    assert {"convlab.plan", "views.save"} <= missing and "multi.plan" not in missing
