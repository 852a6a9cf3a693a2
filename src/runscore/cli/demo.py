"""`runscore demo`: the library at work on real data that river ships inside its package."""

from __future__ import annotations

import tempfile
from pathlib import Path

import click

from runscore.support.extras import require_extra


@click.command()
@click.option(
    "--report",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write the report here, and not to a new file in the temporary folder.",
)
@click.option(
    "--live", is_flag=True, help="Replay the readings into a live page. It needs the watch extra."
)
@click.option(
    "--port", type=click.IntRange(0, 65535), help="The live page's port. Default: a free one."
)
def demo(report: Path | None, live: bool, port: int | None) -> None:
    """Race models as they learn, then monitor one whose labels come late."""
    if (live and report) or (port is not None and not live):
        raise click.UsageError("--port needs --live, and --report is for the demo without it")
    from rich.console import Console

    from runscore.cli import demo_learning, demo_monitoring
    from runscore.reporting import page

    console = Console(markup=False, highlight=False, emoji=False)
    if live:
        for module in ("aiohttp", "jinja2", "msgspec", "prometheus_client", "pyarrow"):
            require_extra(module, "watch")
        from runscore.cli import demo_live

        demo_live.show(console, port or 0)
        return
    console.rule("1. A race of models as they learn")
    demo_learning.show(console)
    console.print()
    console.rule("2. Monitoring with late labels")
    history = demo_monitoring.show(console)
    try:
        page.require_libraries()
    except ModuleNotFoundError as error:
        if report:
            raise
        console.print(f"\nNo report was written, since {error}", soft_wrap=True)
        return
    report = report or _new_file()
    page.report(history, report, title="Water flow forecasts, on data from Tecnojest s.r.l.")
    console.print(f"\nThe report is at {report.absolute().as_uri()}", soft_wrap=True)


def _new_file() -> Path:
    with tempfile.NamedTemporaryFile(prefix="runscore-demo-", suffix=".html", delete=False) as file:
        return Path(file.name)
