"""Compiles the modules that `pyproject.toml` lists, in Cython's pure-Python mode."""

import copy
import os
import sys
import sysconfig
from pathlib import Path
from typing import Any

import numpy as np
from Cython.Build import cythonize
from setuptools.command.build_ext import build_ext

DIRECTIVES = {
    "language_level": 3,
    "infer_types": True,
    "cdivision": True,
    "auto_pickle": False,
    # Plain C methods are the cheapest to call; "clinic" keeps their signatures for help().
    "binding": False,
    "embedsignature": True,
    "embedsignature.format": "clinic",
}

# Compensated sums need every operation rounded as written: no contraction, no reassociation.
GCC_FLAGS = ["-O3", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"]
# `@cython.inline` must hold: the loops rely on it to be specialised for constant arguments.
GCC_FLAGS += ["-DCYTHON_INLINE=inline __attribute__((always_inline))"]
MSVC_FLAGS = ["/O2", "/fp:precise", "/D__builtin_prefetch=(void)"]
HUGE_PAGES = [
    "-D_GNU_SOURCE=1",
    "-include",
    "sys/mman.h",
    "-Dask_for_huge_pages(at,n)=madvise(at,n,MADV_HUGEPAGE)",
]
NO_HUGE_PAGES = ["-Dask_for_huge_pages=(void)"]

HOTTEST = [
    f"runscore.kernels.{name}"
    for name in ("loops", "elementary", "deviance", "reductions", "sketch", "tallies")
]
HOTTEST += ["runscore.inputs.clock"]
WIDE_FLAGS = {
    "avx2": (["-mavx2"], ["/arch:AVX2"]),
    "avx512": ([f"-mavx512{part}" for part in ("f", "dq", "vl", "bw")], ["/arch:AVX512"]),
}


class BuildExtensions(build_ext):  # type: ignore[misc]
    """Adds the compiler's flags and, on x86-64, builds of the hottest loops for wider vectors."""

    extensions: list[Any]

    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = os.cpu_count()
        on_x86 = sysconfig.get_platform().endswith(("x86_64", "amd64"))
        for original in [each for each in self.extensions if on_x86 and each.name in HOTTEST]:
            for build in WIDE_FLAGS:
                wide = copy.deepcopy(original)
                wide.name = f".{build}.".join(wide.name.rsplit(".", 1))
                vars(wide).update(_full_name=wide.name, _file_name=self.get_ext_filename(wide.name))
                self.extensions = [*self.extensions, wide]

    def build_extension(self, extension: Any) -> None:
        msvc = self.compiler.compiler_type == "msvc"
        extension.include_dirs = [np.get_include()]
        extension.define_macros = [("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")]
        extension.extra_compile_args = [
            *(MSVC_FLAGS if msvc else GCC_FLAGS),
            *(HUGE_PAGES if sys.platform == "linux" else NO_HUGE_PAGES),
            *WIDE_FLAGS.get(extension.name.split(".")[-2], ([], []))[msvc],
        ]
        super().build_extension(extension)

    def build_extensions(self) -> None:
        # Cython overlooks a changed .pxd that is reached by importing its module from a package.
        declared = max(path.stat().st_mtime for path in Path("src").rglob("*.pxd"))
        for extension in self.extensions:
            source = copy.copy(extension)
            source.name = ".".join(
                part for part in source.name.split(".") if part not in WIDE_FLAGS
            )
            # A folder for each, so that the builds of one module share no file.
            folder = os.path.join("build", "cython", extension.name)
            is_stale = any(path.stat().st_mtime < declared for path in Path(folder).rglob("*.c"))
            (translated,) = cythonize(  # type: ignore[no-untyped-call]
                source,
                build_dir=folder,
                include_path=["src"],
                compiler_directives=DIRECTIVES,
                force=is_stale,
            )
            extension.sources = translated.sources
        super().build_extensions()
