"""Sphinx's settings for docs/reference.md. docs/architecture.md has the command."""

import re

from docutils import nodes

project = "runscore"
root_doc = "reference"
extensions = ["sphinx.ext.autodoc", "sphinx_markdown_builder"]
default_role = "code"  # docstrings mark code as Markdown does
smartquotes = False
add_module_names = False
autodoc_typehints = "none"
autodoc_member_order = "bysource"
autodoc_default_options = {"no-index": True}


def keep_bars(app, what, name, obj, options, lines):
    """|e| is a size, and not a substitution."""
    lines[:] = [line if ">>>" in line else re.sub(r"\|(?=\w)", r"\\|", line) for line in lines]


def setup(app):
    app.connect("autodoc-process-docstring", keep_bars)
    # The Markdown builder would drop the * before keyword-only arguments.
    app.add_node(nodes.abbreviation, override=True, markdown=(lambda *_: None, lambda *_: None))
