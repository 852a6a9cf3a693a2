"""An explanation in plain words."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, time

import numpy as np

from runscore.explaining.measure import Measure
from runscore.explaining.results import Explanation, Move, Segment
from runscore.support.text import printable

MOST_NAMED = 3
_MINOR = 0.1  # a part of the change that is too small to mention


def sentences(why: Explanation, measure: Measure, has_groups: bool) -> tuple[str, ...]:
    """Without groups no segment was searched, so nothing is said of any."""
    tell, noun = (_of_periods, "change") if why.against is None else (_of_models, "difference")
    told = tell(why if has_groups else replace(why, segments=()), measure)
    return tuple(map(printable, [*told, _of_noise(why, measure, noun, has_groups)]))


def _of_periods(why: Explanation, measure: Measure) -> Iterator[str]:
    subject = measure.title if why.model is None else f"The {measure.title} of {why.model}"
    if why.split and not why.since:
        before, after = _numbers(why.before, why.after)
        yield f"{subject} was {before} before {_date(why.split)}, and {after} since."
    else:
        when = f" since {_date(why.since)}" if why.since else ""
        yield f"{subject} {_went(why.before, why.after)}{when}."
    is_mixed = abs(why.mix) > _MINOR * (abs(why.mix) + abs(why.within))
    if is_mixed and (why.traffic or why.new or why.vanished):
        if why.new:  # they have no past, so their own trouble cannot be told from a move
            mix = "New groups and moves of traffic account"
        else:
            mix = "Traffic moving between segments accounts"
        yield f"{mix} for {why.mix:+,.3g}, and segments themselves for {why.within:+,.3g}."
    largest = max(why.segments, key=lambda segment: abs(segment.effect), default=None)
    if largest and largest.significant is False and _is_decisive(largest, why):
        yield (
            f"Much of that is from {largest.label} ({largest.effect:+,.3g} on the total), "
            "where a few outliers may be the cause."
        )
    for segment in _named(why):
        own = f" since {_date(segment.since)}" if segment.since not in (None, why.since) else ""
        if not (segment.where or segment.without):
            yield "The change is general: no segment stands out."
            continue
        moved = f"{_went(segment.before, segment.after)}{own}"
        effect = (
            f"{segment.effect:+,.3g} on the total, from {_percent(segment.share)} of the traffic"
        )
        if segment is not largest or not segment.where:
            yield f"For {segment.label} it {moved} ({effect})."
        else:
            yield f"The largest effect is from {segment.label}, where it {moved} ({effect})."
    if is_mixed and why.traffic:
        yield _of_move(why.traffic[0])
    if changed := _groups(len(why.new), "new") + _groups(len(why.vanished), "gone"):
        yield f"{' and '.join(changed)}."


def _of_models(why: Explanation, measure: Measure) -> Iterator[str]:
    before, after = _numbers(why.before, why.after)
    yield f"{measure.title} is {after} for {why.model} and {before} for {why.against}."
    # The exceptions come first, since the total already tells the rule.
    ranked = sorted(why.segments, key=lambda segment: segment.effect * why.change > 0)
    for segment in _named(replace(why, segments=tuple(ranked))):
        before, after = _numbers(segment.before, segment.after)
        old, new = measure.member.badness(np.array([segment.before, segment.after])).tolist()
        verb = "loses to" if new > old else "beats" if new < old else "differs from"
        if not (segment.where or segment.without):
            yield f"In general {why.model} {verb} {why.against}: no segment stands out."
            continue
        yield (
            f"For {segment.label}, {why.model} {verb} {why.against}: {after} against {before} "
            f"({segment.effect:+,.3g} on the total, from {_percent(segment.share)} of the traffic)."
        )


def _is_decisive(segment: Segment, why: Explanation) -> bool:
    size = min(abs(why.before), abs(why.after))
    return segment.share < 0.5 and abs(segment.effect) > max(abs(why.within) / 2, size / 2)


def _named(why: Explanation) -> list[Segment]:
    if why.significant is not None:
        return [segment for segment in why.segments if segment.significant][:MOST_NAMED]
    largest = max((abs(segment.effect) for segment in why.segments), default=0)
    return [each for each in why.segments if abs(each.effect) > _MINOR * largest][:MOST_NAMED]


def _of_noise(why: Explanation, measure: Measure, noun: str, has_groups: bool) -> str:
    found = [segment for segment in why.segments if segment.significant]
    if found[1:]:
        more = f", as it is in {len(found[MOST_NAMED:])} more" if found[MOST_NAMED:] else ""
        return f"The {noun} in each named segment is beyond noise{more}."
    if found:
        place = f" for {found[0].label}" if found[0].where else ""
        return f"The {noun}{place} is beyond noise."
    if why.significant is not None:
        lasting = "lasting " if why.split else ""
        if not has_groups:
            return f"No {lasting}{noun} is beyond noise."
        return f"No segment has a {lasting}{noun} of its own that is beyond noise."
    if not measure.is_smooth:
        return f"Noise cannot be told from a real {noun} for {measure.title}."
    if has_groups and not why.segments:
        return "No segment stands out."
    return "This may be noise: telling needs intervals, a longer timeline or more rows."


def _of_move(move: Move) -> str:
    shares = f"{_percent(move.before)} to {_percent(move.after)}"
    return f"The largest move of traffic is {move.label}, from {shares} ({move.effect:+,.3g})."


def _groups(count: int, state: str) -> list[str]:
    return [f"{count:,} {'groups are' if count > 1 else 'group is'} {state}"] if count else []


def _went(before: float, after: float) -> str:
    old, new = _numbers(before, after)
    if old == new:
        return f"stayed {'' if math.isnan(before) else 'at '}{old}"
    verb = "rose" if after > before else "fell" if after < before else "went"
    return f"{verb} from {old} to {new}"


def _numbers(*values: float) -> list[str]:
    """With three digits, or with as many more as tell them apart."""
    for digits in range(3, 9):
        texts = [_number(value, digits) for value in values]
        if len(set(texts)) == len(texts):
            return texts
    return [_number(value, 3) for value in values]


def _number(value: float, digits: int) -> str:
    if math.isnan(value):
        return "undefined"
    is_whole = 10 ** (digits - 1) <= abs(value) + 0.5 or value.is_integer()
    return f"{value:,.0f}" if is_whole and abs(value) < 1e15 else f"{value:#,.{digits}g}"


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.095 or not share else f"{100 * share:.2g}%"


def _date(moment: datetime) -> str:
    if moment.time() == time.min:
        return moment.date().isoformat()
    return moment.replace(tzinfo=None).isoformat(" ", "auto" if moment.second else "minutes")
