"""Builds the Cython modules. They are optional, so that a machine with no compiler can install."""

import os
import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

SHARED_HEADERS = Path("fastai_fasttok/engines/native")


def compiler_options() -> list[str]:
    if sys.platform == "win32":
        return ["/O2"]
    chosen = os.environ.get("CFLAGS", "") + os.environ.get("CXXFLAGS", "")
    return ["-std=c++14", *(option for option in ("-O3", "-g0") if option[:2] not in chosen)]


extensions = cythonize(
    [
        Extension(
            ".".join(source.with_suffix("").parts),
            [source.as_posix()],
            language="c++",
            include_dirs=[SHARED_HEADERS.as_posix()],
            depends=[header.as_posix() for header in SHARED_HEADERS.glob("*.h")],
            extra_compile_args=compiler_options(),
        )
        for source in sorted(Path("fastai_fasttok").rglob("*.pyx"))
    ],
    build_dir="build/cython",
    compiler_directives={
        "language_level": 3,
        "boundscheck": False,
        "wraparound": False,
        "initializedcheck": False,
        "cdivision": True,
        "auto_pickle": False,
    },
)
for extension in extensions:
    # Set here because cythonize drops the flag. Development and wheel builds want the error.
    extension.optional = not os.environ.get("FASTTOK_REQUIRE_COMPILER")

setup(ext_modules=extensions, options={"build_ext": {"parallel": os.cpu_count()}})
