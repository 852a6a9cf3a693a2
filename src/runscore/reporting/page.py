"""One HTML page from an accumulator's state, which needs no network and runs no script."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from runscore.core.snapshot import Snapshot
from runscore.reporting.distribution import PERCENTILES, distribution_of
from runscore.reporting.series import counted, frozen, number, text
from runscore.support.extras import require_extra
from runscore.support.files import write_atomically

if TYPE_CHECKING:
    from runscore.core.accumulator import Accumulator
    from runscore.monitoring.monitor import Monitor


def report(
    accumulator: Accumulator | Monitor,
    path: str | os.PathLike[str],
    *,
    title: str = "Regression report",
    by: str | None = None,
    min_count: int = 1,
) -> None:
    """Write the headline figures and whatever else the state holds: times, groups, a sketch.

    The weakest groups are those of `GroupBy.worst` with `by` and `min_count`.
    """
    require_libraries()
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(number=number, text=text, counted=counted)
    page = environment.get_template("page.html")
    write_atomically(path, page.render(_contents(accumulator, by, min_count), title=title))


def require_libraries() -> None:
    """Fail as `report` would without its extra, before any long work is done."""
    require_extra("jinja2", "report")
    require_extra("matplotlib", "report")


def _contents(source: Any, by: str | None, min_count: int) -> dict[str, Any]:
    from runscore.reporting import charts, sections

    whole, monitor_counts = frozen(source)
    blueprint = whole.blueprint
    groups = whole if blueprint.schema.grouped else None
    total = None if groups and blueprint.ordered else groups.total() if groups else whole
    span, time_charts = None, []
    if total and blueprint.bucket_start:
        timeline = Snapshot.of(total)
        if timeline.starts is not None and len(timeline.starts):
            first, last = map(int, timeline.starts[[0, -1]])
            span = [*map(blueprint.bucket_start, (first, blueprint.schema.grid.span(last)[1]))]
            time_charts = sections.time_charts(timeline, timeline.starts)
        total, groups = total.total(), groups and groups.pooled()
    distribution = total and distribution_of(total)
    return {
        "whole": whole,
        "blueprint": blueprint,
        "monitor_counts": monitor_counts,
        "span": span,
        "tiles": total and sections.tiles(total),
        "time_charts": time_charts,
        "ranking": groups and sections.ranking(groups, by, min_count),
        "by": by,
        "min_count": min_count,
        "distribution": distribution,
        "histogram": distribution and charts.histogram(distribution),
        "percentiles": PERCENTILES,
        "colours": charts.COLOURS,
        "most_tiles": sections.MOST_TILES,
        "most_charts": sections.MOST_CHARTS,
    }
