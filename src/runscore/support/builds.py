"""The hottest modules are built for wider vectors too. Every build gives the same bits."""

import os
from collections.abc import MutableSequence

import numpy as np

_NEEDS = {"avx2": {"AVX2", "X86_V3"}, "avx512": {"AVX512_SKX", "X86_V4"}}


def prefer_widest(package_path: MutableSequence[str]) -> None:
    """Make a package import its modules from the widest build that the processor can run."""
    simd, folder = np.show_config(mode="dicts")["SIMD Extensions"], package_path[-1]
    for build, names in _NEEDS.items():
        if names & {*simd.get("baseline", ()), *simd.get("found", ())}:
            package_path.insert(0, os.path.join(folder, build))
