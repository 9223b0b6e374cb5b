"""The manual says what the product does: its examples run, and its links lead somewhere."""

import doctest
import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import jittensor as jt

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
WITH_EXAMPLES = [page for page in PAGES if "\n>>>" in page.read_text(encoding="utf-8")]


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch):
    for package in re.findall(r"^>>> import (\w+)", page.read_text(encoding="utf-8"), re.MULTILINE):
        pytest.importorskip(package)
    monkeypatch.chdir(tmp_path)
    failed, attempted = doctest.testfile(str(page), module_relative=False, encoding="utf-8")
    assert attempted
    assert not failed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8"))
    for name, section in links:
        target = page.parent / name if name else page
        assert target.exists()
        assert not section or section in sections_of(target)


def sections_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_operation_that_contributors_are_shown_works():
    text, module = (ROOT / "CONTRIBUTING.md").read_text(encoding="utf-8"), {}
    exec(re.search(r"```python\n(.*?)```", text, re.DOTALL)[1], module)
    x = np.arange(6.0).reshape(2, 3)
    assert module["head"](x, -1, 2, scale=2).tolist() == [[0, 2], [6, 8]]


def test_the_reference_is_current_and_complete():
    maker = runpy.run_path(str(ROOT / "docs" / "make_api.py"))
    listed = " ".join(maker["GROUPS"].values()).split()
    assert {*[name.partition(".")[0] for name in listed], "__version__"} == set(jt.__all__)
    assert maker["page"]() == maker["PAGE"].read_text(encoding="utf-8"), "run docs/make_api.py"
