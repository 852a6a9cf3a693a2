"""One HTML page from an accumulator's state, which needs no network."""

from __future__ import annotations

import os
import re
from functools import cache
from typing import TYPE_CHECKING, Any

from runscore.core.settings import checked
from runscore.reporting import wording
from runscore.support.extras import require_extra
from runscore.support.files import write_atomically
from runscore.wrappers.wrapper import require_within

if TYPE_CHECKING:
    from runscore.core.accumulator import Accumulator
    from runscore.monitoring.monitor import Monitor


def report(
    accumulator: Accumulator | Monitor,
    path: str | os.PathLike[str],
    *,
    title: str | None = None,
    by: str | None = None,
    min_count: int | None = None,
) -> None:
    """Write how good the predictions are, what changed and which model wins, with the evidence.

    `by` is the column that the weakest groups are ranked by, as for `GroupBy.worst`. Groups with
    fewer than `min_count` rows are not listed: by default 30, or fewer where all groups are small.
    """
    from runscore.reporting.contents import contents

    require_libraries()
    if checked("min_count", min_count, int | None) is not None:
        require_within("min_count", min_count, 0, 2**63)
    write_atomically(path, render("page.html", **contents(accumulator, title, by, min_count)))


def require_libraries() -> None:
    """Fail as `report` would without its extra, before any long work is done."""
    require_extra("jinja2", "report")


def render(template: str, **values: Any) -> str:
    return str(environment().get_template(template).render(values))


@cache
def environment() -> Any:
    jinja2 = require_extra("jinja2", "report")
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.filters.update(
        figure=wording.figure,
        percent=wording.percent,
        text=wording.text,
        counted=wording.counted,
        listed=wording.listed,
        moment=wording.moment,
        unbroken=_unbroken,
        thousands="{:,}".format,
        css_percent="{:.2%}".format,
    )
    return templates


def _unbroken(words: str) -> Any:
    """The words as HTML, in which a line does not break within a date."""
    from markupsafe import Markup, escape

    return Markup(
        re.sub(r"\d{4}-\d\d-\d\d( \d\d:\d\d)?", r"<time>\g<0></time>", str(escape(words)))
    )
