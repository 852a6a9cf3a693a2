"""Every example in a docstring or in the docs runs, and prints what it says."""

import doctest
import importlib
import inspect
import pkgutil
import re
from pathlib import Path

import pytest

import runscore

ROOT = Path(__file__).parent.parent
MODULES = [
    module.name
    for module in pkgutil.walk_packages(runscore.__path__, "runscore.")
    if not module.name.endswith(("._build", ".__main__")) and ".avx" not in module.name
]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES.remove(REFERENCE := ROOT / "docs/reference.md")  # its examples run as docstrings
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


@pytest.mark.parametrize("name", ["runscore", *MODULES])
def test_docstrings(name):
    if name.endswith(".torch"):
        pytest.importorskip("torchmetrics")
    assert not doctest.testmod(importlib.import_module(name), optionflags=FLAGS).failed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_pages(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text("utf-8").replace("\n```", "\n\n```")
    examples = doctest.DocTestParser().get_doctest(
        text, {"__name__": "__main__"}, page.name, page, 0
    )
    assert not doctest.DocTestRunner(optionflags=FLAGS).run(examples).failed


def test_the_reference_has_every_public_name():
    public = {name: getattr(runscore, name) for name in dir(runscore) if name[0] != "_"}
    ours = {
        name
        for name, value in (public | vars(runscore.expressions)).items()
        if (inspect.isclass(value) or inspect.isroutine(value)) and "runscore" in value.__module__
    }
    listed = re.findall(r"^### (?:\*\w+\* )?(\w+)", REFERENCE.read_text("utf-8"), re.MULTILINE)
    assert ours - set(listed) == set()
