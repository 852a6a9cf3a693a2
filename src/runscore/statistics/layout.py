"""A compilation in the form that the compiled loops read."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import cython
import numpy as np
from cython import p_double, p_int, p_void, pointer, void
from cython.cimports.runscore.statistics import loops
from cython.cimports.runscore.statistics.definitions import Load, Program, Statistic, Step
from cython.cimports.runscore.support.memory import address

from runscore.statistics.compiler import Compilation
from runscore.statistics.definitions import code


@cython.cclass
class Layout:
    """The shape of a cell with `lanes` lanes, and the programs that fill and read it."""

    if TYPE_CHECKING:  # declared in the .pxd
        plan: Any

    def __init__(self, compilation: Compilation, lanes: int) -> None:
        self.compilation, self.lanes = compilation, lanes
        self.arrays: list[object] = []
        terms, formulas = compilation.terms, compilation.formulas
        plan = cython.address(self.plan)
        self.load_program(cython.address(plan.terms), terms)
        self.load_program(cython.address(plan.formulas), formulas)

        place = terms.place
        statistics = [
            [code("Kind", kept.kind), kept.at, place(kept.term), kept.first, place(kept.second)]
            for kept in compilation.statistics.values()
        ]
        loads = [
            [code("Kind", kind), *rest, formulas.place(q)] for kind, *rest, q in compilation.loads
        ]
        outputs = [formulas.place(output) for output in compilation.outputs]
        plan.statistics = cython.cast(pointer[Statistic], self.pin(statistics, "intc"))
        plan.loads = cython.cast(pointer[Load], self.pin(loads, "intc"))
        plan.outputs = cython.cast(p_int, self.pin(outputs, "intc"))
        if offsets := compilation.fused_offsets():
            plan.fused = cython.cast(p_int, self.pin(offsets, "intc"))
        plan.statistic_count, plan.load_count = len(statistics), len(loads)
        plan.output_count, plan.centres = len(outputs), compilation.centres
        plan.domain = -1 if compilation.domain is None else terms.place(compilation.domain)
        plan.domain_steps, plan.inputs = compilation.domain_steps, compilation.inputs
        plan.common_steps = compilation.common_steps
        plan.lanes, plan.lane_width = lanes, compilation.lane_width
        plan.width = 1 + lanes * compilation.lane_width
        kinds = [kept.kind for kept in compilation.statistics.values()]
        plan.sketched, plan.pivots = "sketch" in kinds, plan.centres or "null_deviance" in kinds

    def pin(self, values: object, dtype: str) -> p_void:
        """The address of the values as a C array that lives as long as the layout."""
        self.arrays.append(np.array(values, dtype))
        return address(self.arrays[-1])

    def load_program(self, program: pointer[Program], source: Any) -> void:
        steps, registers = source.encode()
        program.steps = cython.cast(pointer[Step], self.pin(steps, "intc"))
        program.registers = cython.cast(p_double, self.pin(registers, "double"))
        program.length, program.size = len(steps), len(registers)
        program.constants = len(source.constants)

    def broken_rules(self, inputs: Sequence[float]) -> list[Any]:
        """The rules that one lane's inputs break."""
        plan, compilation = cython.address(self.plan), self.compilation
        values, registers = np.array(inputs, float), np.array(compilation.terms.encode()[1])
        loops.evaluate_row(
            plan,
            plan.domain_steps,
            cython.cast(p_double, address(values)),
            1.0,
            cython.cast(p_double, address(registers)),
        )
        held = registers[[compilation.terms.place(at) for at in compilation.rule_registers]]
        return [rule for rule, holds in zip(compilation.rules, held, strict=True) if not holds]
