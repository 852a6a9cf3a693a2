"""Reads what an accumulator keeps but does not show, such as each quantile of its sketch."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from runscore.core.accumulator import Accumulator
from runscore.core.engine import state_of
from runscore.core.view import Readings
from runscore.expressions.language import Expression
from runscore.kernels.kernel import Kernel
from runscore.kernels.lowering import Lowering
from runscore.reporting.series import output_text
from runscore.reporting.wording import text

MOST_LANES = 4


def parts_of(accumulator: Accumulator) -> Iterator[Expression]:
    """Every part of its metrics' formulas."""
    for member in accumulator.blueprint.view.members.values():
        yield from member.formula.walk()


def reread(
    total: Accumulator, formulas: Sequence[Expression], best: Sequence[str]
) -> tuple[list[str], Readings]:
    """The labels of a few lanes, of the `best` models, and for each a row of the formulas' values.

    The state moves to a store that keeps the same and reads other formulas. So windows, decay and
    blocks are merged just as they are for the metrics themselves.
    """
    blueprint, held = total.blueprint, state_of(total).store
    models, outputs = len(blueprint.schema.models) or 1, held.scratch.kernel.outputs
    store = blueprint.make_store(
        Kernel(Lowering(blueprint.plan, formulas), models, outputs, False).scratch()
    )
    store.load(held.dump([0]), 1)
    values = np.frombuffer(store.read_all(1)[0])[1 : 1 + models * outputs * len(formulas)]
    lanes = _lanes(total, outputs, best[:MOST_LANES])
    return list(lanes.values()), values.reshape(-1, len(formulas))[list(lanes)]


def _lanes(total: Accumulator, outputs: int, best: Sequence[str]) -> dict[int, str]:
    """A model's lanes come after all the previous one's."""
    schema = total.blueprint.schema
    names = dict(enumerate(schema.output_names))
    models = {place: text(name) for place, name in enumerate(schema.models) if name in best} or {
        0: ""
    }
    return {
        place * outputs + output: ", ".join(
            filter(None, [output_text(output, names.get(output, "")) * schema.per_output, model])
        )
        for output in range(min(outputs, MOST_LANES // len(models)))
        for place, model in models.items()
    }
