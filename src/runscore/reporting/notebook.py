"""An accumulator as the table that a notebook shows."""

from __future__ import annotations

from html import escape

from runscore.core.accumulator import Accumulator
from runscore.core.snapshot import Snapshot
from runscore.reporting.series import Series, series_of
from runscore.reporting.wording import counted, key_parts, key_text, number, text

MOST_ROWS = 20
MOST_SERIES = 50


def as_html(accumulator: Accumulator) -> str:
    """A table of bounded size, which takes its style from the notebook."""
    accumulator = accumulator.copy()
    snapshot = Snapshot.of(accumulator)
    series = series_of(snapshot)
    notes = [text(accumulator.blueprint.spec), counted(accumulator.count, "row")]
    if accumulator.skipped:
        notes.append(f"{accumulator.skipped:,} skipped")
    if len(snapshot.counts) > MOST_ROWS:
        notes.append(f"{MOST_ROWS} of {len(snapshot.counts):,} results shown")
    if len(series) > MOST_SERIES:
        notes.append(f"{MOST_SERIES} of {len(series):,} values shown")
    is_split = snapshot.keys is not None or snapshot.starts is not None
    head, *body = (_across if is_split else _down)(snapshot, series[:MOST_SERIES])
    # The classes keep MathJax from reading a key with dollar signs as a formula.
    return (
        '<div class="tex2jax_ignore mathjax_ignore"><table class="dataframe">'
        f"<thead>{_row('th', head)}</thead>"
        f"<tbody>{''.join(_row('td', row) for row in body)}</tbody>"
        f"</table><p><small>{escape(' · '.join(notes))}</small></p></div>"
    )


def _down(snapshot: Snapshot, series: list[Series]) -> list[list[str]]:
    return [["metric", "value"], *([each.heading, _cell(each, 0)] for each in series)]


def _across(snapshot: Snapshot, series: list[Series]) -> list[list[str]]:
    blueprint, keys, starts = snapshot.blueprint, snapshot.keys, snapshot.starts
    series = [each for each in series if each.metric != "count"]
    head = [] if keys is None else list(map(text, blueprint.schema.key_names or ["key"]))
    table = [[*head, *["time"] * (starts is not None), "count", *(each.heading for each in series)]]
    for row, count in enumerate(snapshot.counts[:MOST_ROWS]):
        labels = (
            []
            if keys is None
            else [*key_parts(keys[snapshot.groups[row]], blueprint.schema.key_names)]
        )
        if starts is not None and blueprint.bucket_start is not None:
            labels.append(blueprint.bucket_start(int(starts[row])))
        table.append([*map(key_text, labels), f"{count:,}", *(_cell(each, row) for each in series)])
    return table


def _cell(series: Series, row: int) -> str:
    interval = series.interval(row, number)
    return number(series.values[row]) + (interval and f" ({interval})")


def _row(tag: str, cells: list[str]) -> str:
    return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"
