"""The package runs its main job once installed, away from the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.shared import ROOT

JOB = """
import sys, warnings, pandas
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    import fastai_fasttok
    from fastai_fasttok.v1 import FastTokenizer
    from fastai.text import TextLMDataBunch
    tokenizer, _ = FastTokenizer(), FastTokenizer()
    frame = pandas.DataFrame({"text": ["Hello, WORLD!!!!"] * 200})
    data = TextLMDataBunch.from_df(".", frame, frame, text_cols="text", tokenizer=tokenizer)
assert fastai_fasttok.__file__.startswith(sys.argv[1]), fastai_fasttok.__file__
assert data.train_ds.x[0].text == "xxbos xxmaj hello , xxup world xxrep 4 !"
ours = [warning for warning in caught if warning.category is fastai_fasttok.FastTokWarning]
print(repr(tokenizer).split("engine: ")[1].split(",")[0], len(ours))
"""


def run(*command, cwd, **environment):
    # Unoptimized, since these builds are only looked at for a moment.
    quick = {"CFLAGS": "-O0", "CXXFLAGS": "-O0"}
    result = subprocess.run(
        command, cwd=cwd, env={**os.environ, **quick, **environment}, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result.stdout


def install_and_work(requirement, folder, **environment):
    target = folder / "installed"
    pip = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-cache-dir",
        "--target",
        target,
    ]
    run(*pip, requirement, cwd=folder, **environment)
    paths = os.pathsep.join([str(target), str(Path(sys.prefix, "overlays", "v1"))])
    assert "encode" in run(target / "bin" / "fasttok", "--help", cwd=folder, PYTHONPATH=paths)
    return run(sys.executable, "-c", JOB, target, cwd=folder, PYTHONPATH=paths).split()[-2:]


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A git repository of the working tree's sources, with nothing built."""
    unwanted = shutil.ignore_patterns(".*", "build", "site", "*.so", "*.egg-info", "__pycache__")
    folder = shutil.copytree(ROOT, tmp_path_factory.mktemp("git") / "project", ignore=unwanted)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Sources"]):
        run(*git, *arguments, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def distributions(clone, tmp_path_factory):
    """The sdist, and the wheel built from it as pip would."""
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", folder, cwd=clone)
    return next(folder.glob("*.tar.gz")), next(folder.glob("*.whl"))


def test_from_the_wheel_built_from_the_sdist(distributions, tmp_path):
    names = zipfile.ZipFile(distributions[1]).namelist()
    assert "fastai_fasttok/py.typed" in names
    compiled = {name.partition(".")[0] for name in names if name.endswith(".so")}
    sources = ROOT.glob("fastai_fasttok/**/*.pyx")
    assert compiled > {source.relative_to(ROOT).with_suffix("").as_posix() for source in sources}
    assert install_and_work(distributions[1], tmp_path) == ["words", "0"]


def test_from_a_git_url_with_a_compiler_that_fails_part_of_the_way(clone, tmp_path):
    compiler = tmp_path / "compiler"
    compiler.write_text('#!/bin/sh\ncase "$*" in */engines/*) exit 1;; esac\nexec g++ "$@"\n')
    compiler.chmod(0o755)
    failing = dict.fromkeys(("CC", "CXX"), str(compiler))
    assert install_and_work(f"git+{clone.as_uri()}", tmp_path, **failing) == ["general", "1"]
    assert not [*tmp_path.glob("installed/**/*.so")]
