"""A lowered plan in the form that the compiled loops read, and the scratch space to run it in."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import cython
import numpy as np
from cython import p_double, p_int, p_void, pointer, void
from cython.cimports.cpython.mem import PyMem_Free, PyMem_Malloc
from cython.cimports.runscore.kernels import loops
from cython.cimports.runscore.kernels.definitions import (
    Load,
    Program,
    Statistic,
    Step,
)
from cython.cimports.runscore.support.memory import address

from runscore.expressions.plan import Condition
from runscore.kernels.definitions import code
from runscore.kernels.lowering import DEFAULT_OFFSETS, Lowering


@cython.cclass
class Kernel:
    """The layout of a cell for so many models and outputs. It never changes, so it is shared."""

    if TYPE_CHECKING:  # declared in the .pxd
        layout: Any

    def __init__(
        self, lowering: Lowering, models: int, outputs: int, averaged: bool, weights: Any = None
    ) -> None:
        """If it is `averaged`, the outputs have these `weights`, or else equal ones."""
        self.lowering = lowering
        self.arrays: list[object] = []
        layout, terms, formulas = cython.address(self.layout), lowering.terms, lowering.formulas
        self.load_program(cython.address(layout.terms), terms)
        self.load_program(cython.address(layout.formulas), formulas)
        placed = [[at, terms.place(term), *rest] for at, term, *rest in lowering.statistics]
        kind, first = (
            cython.address(layout.sums),
            cython.cast(pointer[Statistic], self.pin(placed, "i")),
        )
        for statistics in lowering.by_kind:
            kind.each, kind.count = first, len(statistics)
            kind, first = kind + 1, first + kind.count
        loads = [
            [code("Access", how), *rest, formulas.place(q)] for how, *rest, q in lowering.loads
        ]
        layout.loads, layout.load_count = (
            cython.cast(pointer[Load], self.pin(loads, "i")),
            len(loads),
        )
        results = list(map(formulas.place, lowering.results))
        layout.results, layout.result_count = (
            cython.cast(p_int, self.pin(results, "i")),
            len(results),
        )
        if offsets := lowering.fused_offsets():
            layout.fused = cython.cast(p_int, self.pin(offsets, "i"))
            layout.is_default = offsets == DEFAULT_OFFSETS
        layout.domain = -1 if lowering.domain is None else terms.place(lowering.domain)
        layout.domain_steps, layout.common_steps = lowering.domain_steps, lowering.common_steps
        layout.columns, layout.lane_width = lowering.columns, lowering.lane_width
        layout.models, layout.outputs, layout.averaged = models, outputs, averaged
        layout.output_weights = cython.cast(p_double, self.pin(weights or [1] * outputs, "d"))
        layout.lanes = models * outputs
        layout.width = 1 + layout.lanes * layout.lane_width
        layout.row_width = layout.lanes * layout.columns + 1
        layout.reading_width = 1 + (models if averaged else layout.lanes) * layout.result_count
        self.unsketched = self.layout
        self.unsketched.sketches.count = 0

    @property
    def outputs(self) -> int:
        return int(self.layout.outputs)

    @property
    def reading_width(self) -> int:
        return int(self.layout.reading_width)

    def scratch(self) -> Any:
        return new_scratch(self)

    def pin(self, values: object, dtype: str) -> p_void:
        """The address of the values as a C array that lives as long as the kernel."""
        self.arrays.append(np.array(values, dtype))
        return address(self.arrays[-1])

    def load_program(self, program: pointer[Program], source: Any) -> void:
        steps = [
            [code("Op", op), out, *map(source.place, [*operands, 0, 0][:3])]
            for op, out, operands in source.steps
        ]
        program.steps, program.length = cython.cast(pointer[Step], self.pin(steps, "i")), len(steps)
        program.constants = cython.cast(p_double, self.pin(source.constants, "d"))
        program.constant_count = len(source.constants)
        program.size = source.size + program.constant_count
        lasts = np.isin(range(program.size), list(map(source.place, source.lasting)))
        program.lasts = cython.cast(p_int, self.pin(lasts, "i"))

    def broken_conditions(self, columns: Sequence[float]) -> list[Condition]:
        """The conditions that one lane of a row does not meet."""
        scratch, values, lowering = new_scratch(self), np.array(columns, float), self.lowering
        row = cython.cast(p_double, address(values))
        loops.evaluate_row(scratch.layout, self.layout.domain_steps, row, 1.0, scratch.terms)
        return [
            condition
            for condition, at in zip(lowering.plan.conditions, lowering.conditions, strict=True)
            if not scratch.terms[lowering.terms.place(at)]
        ]


@cython.no_gc
@cython.cclass
class Scratch:
    """One accumulator's registers, and room for a row and a reading. Using it needs the GIL."""

    if TYPE_CHECKING:  # declared in the .pxd
        kernel: Any
        layout: Any
        terms: Any
        formulas: Any
        row: Any
        reading: Any

    def __dealloc__(self) -> None:
        PyMem_Free(self.terms)


def new_scratch(kernel: Kernel) -> Scratch:
    scratch: Scratch = Scratch.__new__(Scratch)
    layout = cython.address(kernel.layout)
    formulas = layout.formulas.size + 2 * layout.result_count  # and the sums of an average
    size = layout.terms.size + formulas + layout.row_width + layout.reading_width
    scratch.kernel, scratch.layout = kernel, layout
    scratch.terms = cython.cast(p_double, PyMem_Malloc(8 * size))
    if not scratch.terms:
        raise MemoryError
    scratch.formulas = scratch.terms + layout.terms.size
    scratch.row = scratch.formulas + formulas
    scratch.reading = scratch.row + layout.row_width
    load_constants(cython.address(layout.terms), scratch.terms)
    load_constants(cython.address(layout.formulas), scratch.formulas)
    return scratch


def load_constants(program: pointer[Program], registers: p_double) -> void:
    for i in range(program.constant_count):
        registers[program.size - program.constant_count + i] = program.constants[i]
