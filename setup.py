"""Builds the Cython modules: all of them or, where that fails, none, which still installs."""

import gc
import os
import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import BaseError, CCompilerError

SHARED_HEADERS = Path("fastai_fasttok/native")
# Plain Python, which Cython compiles with the types in the .pxd file beside it.
TYPED_PYTHON = Path("fastai_fasttok/inspection/detokenizer.py")
# Cython's own code for arrays and functions, which every module would otherwise compile again.
RUNTIME = "fastai_fasttok.native._cython_runtime"


class AllOrNothing(build_ext):
    """The modules import each other, so some of them alone are of no use."""

    def run(self) -> None:
        try:
            super().run()
        except (BaseError, CCompilerError) as error:
            # Development and wheel builds want the error.
            if os.environ.get("FASTTOK_REQUIRE_COMPILER"):
                raise
            self.warn(f"Leaving the compiled modules out, so tokenizing will be slow: {error}")
            for extension in self.extensions:
                file = self.get_ext_filename(extension.name)
                for folder in (self.build_lib, *(["."] if self.inplace else [])):
                    Path(folder, file).unlink(missing_ok=True)
            self.extensions = self.distribution.ext_modules = []


def options(level: str) -> list[str]:
    chosen = os.environ.get("CFLAGS", "") + os.environ.get("CXXFLAGS", "")
    unchosen = [option for option in (level, "-g0") if option[:2] not in chosen]
    return ["/O2"] if sys.platform == "win32" else unchosen


def extension(source: Path) -> Extension:
    dialect = [] if sys.platform == "win32" else ["-std=c++14", "-fno-exceptions"]
    return Extension(
        ".".join(source.with_suffix("").parts),
        [source.as_posix()],
        language="c++",
        include_dirs=[SHARED_HEADERS.as_posix()],
        depends=[header.as_posix() for header in SHARED_HEADERS.glob("*.h")],
        extra_compile_args=options("-O2") + dialect,
    )


if __name__ == "__main__":
    gc.disable()  # searching Cython's trees for garbage takes a quarter of its time
    modules = map(extension, [*sorted(Path("fastai_fasttok").rglob("*.pyx")), TYPED_PYTHON])
    setup(
        ext_modules=cythonize(
            [*modules, Extension(RUNTIME, [], extra_compile_args=options("-Og"))],
            build_dir="build/cython",
            shared_utility_qualified_name=RUNTIME,
            # Elsewhere, a worker would run the build's front end again.
            nthreads=os.cpu_count() if sys.platform == "linux" else 0,
            compiler_directives={
                "language_level": 3,
                "boundscheck": False,
                "wraparound": False,
                "initializedcheck": False,
                "cdivision": True,
                "auto_pickle": False,
                "binding": False,
                "emit_code_comments": False,
                "optimize.unpack_method_calls": False,
            },
        ),
        cmdclass={"build_ext": AllOrNothing},
        options={"build_ext": {"parallel": os.cpu_count()}},
    )
