"""Whether forecasts keep their word: the share of targets at each promised level."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from runscore.core.view import Readings
from runscore.expressions.language import Expression, mean, quantiles, y
from runscore.metrics.forecasts import Coverage, QuantileCalibration
from runscore.reporting import charts
from runscore.reporting.rereading import reread
from runscore.reporting.views import ShownView
from runscore.reporting.wording import Finding, percent

MOST_LEVELS = 11  # in the table
NOTABLE = 0.05  # a miss that is coloured as a warning


class Calibration(NamedTuple):
    labels: list[str]
    levels: Readings
    shares: Readings
    """A row for each label."""

    @property
    def chart(self) -> charts.Chart:
        return charts.calibration(self.levels, self.shares)

    @property
    def tabled(self) -> list[int]:
        """The places of a few levels, spread evenly."""
        places = np.linspace(0, len(self.levels) - 1, min(len(self.levels), MOST_LEVELS))
        return [round(place) for place in places]


def of_quantiles(view: ShownView) -> Calibration | None:
    """The shares of targets at or below each quantile, which `QuantileCalibration` keeps."""
    specs = [each.spec for each in view.members.values() if each.spec.kind is QuantileCalibration]
    levels = specs[0].get("levels") if specs else ()
    forecasts = zip(levels, quantiles(levels), strict=True) if levels else ()
    return _read(view, {level: mean(y <= forecast) for level, forecast in forecasts})


def of_intervals(view: ShownView) -> Calibration | None:
    """The share of targets inside the intervals. A row has one interval, and so one level."""
    members = [each for each in view.members.values() if each.spec.kind is Coverage]
    return _read(view, {each.spec.get("level"): each.formula for each in members[:1]})


def _read(view: ShownView, formulas: dict[float, Expression]) -> Calibration | None:
    if not (formulas and view.can_merge and view.whole.count):
        return None
    levels = sorted(formulas)
    labels, shares = reread(view.total, [formulas[level] for level in levels], view.best_models)
    return Calibration(labels, np.array(levels), shares)


def missing_metric(view: ShownView) -> str:
    """What would give these forecasts a calibration plot, if anything."""
    inputs = view.schema.inputs
    return "QuantileCalibration" if "quantiles" in inputs else "Coverage" * ("lower" in inputs)


def findings(of_quantiles: Calibration | None, of_intervals: Calibration | None) -> list[Finding]:
    claims = [
        (of_quantiles, "{share} of the targets are at or below the {level} quantile{whose}"),
        (of_intervals, "The {level} intervals{whose} hold {share} of the targets"),
    ]
    return [_largest_miss(each, claim) for each, claim in claims if each]


def _largest_miss(calibration: Calibration, claim: str) -> Finding:
    misses = np.nan_to_num(np.abs(calibration.shares - calibration.levels), nan=-1)
    lane, place = np.unravel_index(misses.argmax(), misses.shape)
    level, share = map(percent, (calibration.levels[place], calibration.shares[lane, place]))
    whose = f" of {label}" if (label := calibration.labels[lane]) else ""
    return Finding(
        "Calibration",
        "calibration",
        claim.format(level=level, share=share, whose=whose),
        ", which is the largest miss." if misses.size > 1 else ".",
        "warning" if misses.max() > NOTABLE else "plain",
    )
