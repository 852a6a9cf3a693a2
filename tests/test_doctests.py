"""Every example in a docstring or in the docs runs, and prints what it says."""

import doctest
import importlib
import inspect
import pkgutil
import re

import pytest

import runscore
from tests.pages import FLAGS, ROOT, run_page

MODULES = [
    module.name
    for module in pkgutil.walk_packages(runscore.__path__, "runscore.")
    if not module.name.endswith(("._build", ".__main__")) and ".avx" not in module.name
]
REFERENCE = ROOT / "docs/reference.md"
ELSEWHERE = {
    "docs/reference.md",  # its examples run as docstrings
    "docs/engines.md",  # tests/engines/test_manual.py, which has the servers
    "docs/kafka.md",  # tests/monitoring/test_kafka.py, which has the broker
}
PAGES = {"README.md", *(f"docs/{page.name}" for page in ROOT.glob("docs/*.md"))} - ELSEWHERE


@pytest.mark.parametrize("name", ["runscore", *MODULES])
def test_docstrings(name):
    if name.endswith(".torch"):
        pytest.importorskip("torchmetrics")
    assert not doctest.testmod(importlib.import_module(name), optionflags=FLAGS).failed


@pytest.mark.parametrize("page", sorted(PAGES))
def test_pages(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_page(page)


@pytest.mark.parametrize(
    "block",
    ["sh\nfalse\ntrue", "console\n$ echo 1\n2", "console\n$ ls nothing", "pycon\n>>> 1\n2"],
)
def test_a_wrong_example_fails(block, tmp_path):
    (page := tmp_path / "page.md").write_text(f"```{block}\n```\n")
    with pytest.raises(AssertionError):
        run_page(str(page))


def test_the_reference_has_every_public_name():
    public = {name: getattr(runscore, name) for name in dir(runscore) if name[0] != "_"}
    ours = {
        name
        for name, value in (public | vars(runscore.expressions)).items()
        if (inspect.isclass(value) or inspect.isroutine(value)) and "runscore" in value.__module__
    }
    listed = re.findall(r"^### (?:\*\w+\* )?(\w+)", REFERENCE.read_text("utf-8"), re.MULTILINE)
    assert ours - set(listed) == set()
