"""The manual says what the product does: its examples run, and its links lead somewhere."""

import doctest
import re
import runpy
from pathlib import Path

import pytest

import jittensor as jt

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
WITH_EXAMPLES = [page for page in PAGES if ">>>" in page.read_text(encoding="utf-8")]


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
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_is_current_and_complete():
    maker = runpy.run_path(str(ROOT / "docs" / "make_api.py"))
    listed = " ".join(maker["GROUPS"].values()).split()
    assert {*[name.partition(".")[0] for name in listed], "__version__"} == set(jt.__all__)
    assert maker["page"]() == maker["PAGE"].read_text(encoding="utf-8"), "run docs/make_api.py"
