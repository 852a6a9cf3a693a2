"""The running statistics: all the numerics, and the tables that hold their state."""

import os

import numpy as np

# Hot loops are built twice from one source. Both builds give the same bits; AVX2 gives them sooner.
_simd = np.show_config(mode="dicts")["SIMD Extensions"]
if {"AVX2", "X86_V3"} & {*_simd.get("baseline", ()), *_simd.get("found", ())}:
    __path__.insert(0, os.path.join(__path__[0], "avx2"))
