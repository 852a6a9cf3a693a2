"""The compiled loops: all the numerics, and the passes over a batch."""

import os

import numpy as np

# The hottest loops are built for wider vectors too. Every build gives the same bits.
_simd = np.show_config(mode="dicts")["SIMD Extensions"]
_features = {*_simd.get("baseline", ()), *_simd.get("found", ())}
for _build, _names in ("avx2", {"AVX2", "X86_V3"}), ("avx512", {"AVX512_SKX", "X86_V4"}):
    if _names & _features:
        __path__.insert(0, os.path.join(os.path.dirname(__file__), _build))
