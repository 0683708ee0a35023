"""Builds the Cython modules. They are optional, so that a machine with no compiler can install."""

import configparser
import importlib.metadata
import os
import re
import sys
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

SHARED_HEADERS = Path("fastai_fasttok/native")


def compiler_options() -> list[str]:
    if sys.platform == "win32":
        return ["/O2"]
    chosen = os.environ.get("CFLAGS", "") + os.environ.get("CXXFLAGS", "")
    return ["-std=c++14", *(option for option in ("-O3", "-g0") if option[:2] not in chosen)]


def requirements() -> list[str]:
    """setup.cfg's, less the extras v1 and v2 for a pip that crashes on them in either spelling."""
    config = configparser.ConfigParser()
    config.read("setup.cfg")
    listed = config["options"]["install_requires"].strip().splitlines()
    pips = importlib.metadata.distributions(name="pip", path=[sysconfig.get_path("purelib")])
    old_pip = any(tuple(map(int, re.findall(r"\d+", pip.version))) < (24, 1) for pip in pips)
    if old_pip and sys.version_info < (3, 11):
        return [requirement for requirement in listed if "extra" not in requirement]
    return listed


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

setup(
    ext_modules=extensions,
    install_requires=requirements(),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
