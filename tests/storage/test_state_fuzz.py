"""Damaged state is either refused with `StateError`, or loads as an accumulator that works."""

import json
import os
import random

import numpy as np
import pytest

import runscore as rs
from tests.nestings import NESTINGS, feed, filled, rows_for

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 150))
ODD_VALUES = [
    *(None, True, "", "nan", "inf", "-inf", "skip", "month", "MAE", "Suite", "GroupBy", "Clocked"),
    *(0, 1, -1, 2, 63, 64, 10**9, 2**31 - 1, 2**31, 2**53, 2**55, -(2**55), 2**63, 10**400),
    *(0.0, -0.0, 0.5, 5e-324, 1e308, -1e308),
    *([], [[]], [0], [1, 2], {}, {"kind": "MAE", "settings": {}}),
    *({"microseconds": n} for n in (1, 60, 8 * 10**15, 10**30)),
    *({"date": "0001-01-01"}, {"datetime": "0001-01-01T00:00+23:00"}, {"float": "inf"}),
]


def places(node):
    """Each container and index under a node. Long lists give only their ends."""
    if isinstance(node, dict | list) and node:
        for index in node if isinstance(node, dict) else {0, len(node) // 2, len(node) - 1}:
            yield node, index
            yield from places(node[index])


def damage(text, rng):
    if rng.random() < 0.1:
        at = rng.randrange(len(text))
        return (
            text[:at] + rng.choice(["", "9", "-", "e9", '"', "\0"]) + text[at + rng.randrange(2) :]
        )
    document = json.loads(text)
    for _ in range(rng.choice([1, 1, 1, 2, 3])):
        everywhere = list(places(document))
        (node, index), (donor, at) = rng.choices(everywhere, k=2)
        value, dice = node[index], rng.random()
        if dice < 0.3 and type(value) in (int, float) and abs(value) < 1e300:
            node[index] = rng.choice([value + 1, value - 1, -value, value * 2, value * 2**20])
        elif dice < 0.1:
            del node[index]
        else:
            node[index] = json.loads(
                json.dumps(donor[at] if dice < 0.4 else rng.choice(ODD_VALUES))
            )
    return json.dumps(document)


def use(accumulator):
    accumulator.result(), repr(accumulator), accumulator.to_frame()
    text = rs.dumps(accumulator)
    assert rs.dumps(rs.loads(text)) == text
    try:
        feed(accumulator.merge(accumulator), rows_for(accumulator, 5))
    except ValueError as error:  # what damaged settings can rightly refuse
        if not any(word in str(error) for word in ("max_", "outputs", "block=", "a part for each")):
            raise
    assert accumulator.count >= 0
    accumulator.result(), rs.dumps(accumulator)


@pytest.mark.parametrize("name", NESTINGS)
def test_damaged_state(name):
    rng, loaded = random.Random(name), 0
    texts = [rs.dumps(filled(NESTINGS[name], n)) for n in (0, 2, 12, 12)]
    for _ in range(ROUNDS):
        text = damage(rng.choice(texts), rng)
        try:
            try:
                accumulator = rs.loads(text)
            except rs.StateError:
                continue
            use(accumulator)
        except Exception as error:
            error.add_note(text)
            raise
        loaded += 1
    assert 0 < loaded < ROUNDS


@pytest.mark.parametrize("change", [np.atleast_2d, lambda array: array * np.nan, np.str_])
def test_a_pickle_holds_flat_arrays_of_the_right_kind(change):
    restore, (document, _) = filled(NESTINGS["rolling"], 3).__reduce__()
    document["state"]["lengths"] = change(np.array(document["state"]["lengths"]))
    with pytest.raises(rs.StateError, match="'lengths' must be a list of 1 numbers"):
        restore(document)


def test_a_sketch_with_rows_has_weight():
    document = json.loads(rs.dumps(filled(rs.MedianAE(), 1)))
    document["state"]["sketch(absolute(e), 7)"]["weights"] = [0, 0]
    with pytest.raises(rs.StateError, match="a sketch has no weight"):
        rs.loads(json.dumps(document))
