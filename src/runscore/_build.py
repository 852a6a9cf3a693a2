"""Compiles the modules that `pyproject.toml` lists, in Cython's pure-Python mode."""

import copy
import os
import sysconfig
from typing import Any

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
LOOPS = [f"runscore.statistics.{name}" for name in ("loops", "elementary", "deviance")]


class BuildExtensions(build_ext):  # type: ignore[misc]
    """Adds the compiler's flags and, on x86-64, a second build of the loops for AVX2."""

    extensions: list[Any]

    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = os.cpu_count()
        on_x86 = sysconfig.get_platform().endswith(("x86_64", "amd64"))
        for wide in [copy.deepcopy(e) for e in self.extensions if on_x86 and e.name in LOOPS]:
            wide.name = wide._full_name = wide.name.replace(".statistics.", ".statistics.avx2.")
            wide._file_name = self.get_ext_filename(wide.name)
            self.extensions = [*self.extensions, wide]

    def build_extension(self, extension: Any) -> None:
        msvc = self.compiler.compiler_type == "msvc"
        extension.extra_compile_args = list(MSVC_FLAGS if msvc else GCC_FLAGS)
        if ".avx2." in extension.name:
            extension.extra_compile_args.append("/arch:AVX2" if msvc else "-mavx2")
        super().build_extension(extension)

    def build_extensions(self) -> None:
        for extension in self.extensions:
            source = copy.copy(extension)
            source.name = extension.name.replace(".avx2.", ".")
            # A folder for each, so that the two builds of the loops share no file.
            folder = os.path.join("build", "cython", extension.name)
            (translated,) = cythonize(  # type: ignore[no-untyped-call]
                source, build_dir=folder, include_path=["src"], compiler_directives=DIRECTIVES
            )
            extension.sources = translated.sources
        super().build_extensions()
