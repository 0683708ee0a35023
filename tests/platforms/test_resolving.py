"""The metadata resolves against the real index. `make test-platforms` installs the resolvers."""

import json
import os
import re
import subprocess
import sys
import zipfile
from importlib.metadata import version

import pytest

from tests.shared import ROOT

LINUX = ["x86_64-manylinux_2_28", "aarch64-manylinux_2_28"]
APPLE, INTEL_MAC = "aarch64-apple-darwin", "x86_64-apple-darwin"
WINDOWS = "x86_64-pc-windows-msvc"
# Each platform with the oldest and the newest Python for which it has torch.
TARGETS = [
    *((platform, python) for platform in (*LINUX, APPLE, WINDOWS) for python in ("3.10", "3.15")),
    *((INTEL_MAC, python) for python in ("3.10", "3.12")),
]
MAJOR_VERSIONS = {"hf,dask": None, "fastai1": "1", "fastai2": "2"}


def run(*command, cwd=ROOT, given=None):
    environment = {**os.environ, "MACOSX_DEPLOYMENT_TARGET": "14.0"}
    result = subprocess.run(
        command, cwd=cwd, input=given, env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr[-2000:]
    return result.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """The package's own metadata, in a wheel that claims every platform."""
    folder = tmp_path_factory.mktemp("wheel")
    prepare = "from setuptools.build_meta import prepare_metadata_for_build_wheel as prepare"
    run(sys.executable, "-c", f"{prepare}; prepare({str(folder)!r})")
    [info] = folder.glob("*.dist-info")
    with zipfile.ZipFile(path := folder / f"{info.stem}-py3-none-any.whl", "w") as archive:
        archive.write(info / "METADATA", f"{info.name}/METADATA")
        archive.writestr(f"{info.name}/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any\n")
        archive.writestr(f"{info.name}/RECORD", "")
    return path


def resolve(requirements, platform, python):
    """Each package's version. All are wheels, but for two of fastai 1's needs."""
    target = "--python-platform", platform, "--python-version", python
    wheels = ["--only-binary=:all:", "--no-binary=nvidia-ml-py3"]
    wheels += ["--no-binary=numexpr"] * (python == "3.15")
    pins = run("uv", "pip", "compile", "-", *target, *wheels, given=requirements)
    return dict(re.findall(r"^([\w.-]+)==(\S+)", pins, re.MULTILINE))


def major_version(fastai_version):
    return fastai_version and fastai_version.partition(".")[0]


@pytest.mark.parametrize("extra", MAJOR_VERSIONS)
@pytest.mark.parametrize(("platform", "python"), TARGETS)
def test_uv(wheel, extra, platform, python):
    requirement = f"fastai_fasttok[{extra}] @ {wheel.as_uri()}"
    if (
        MAJOR_VERSIONS[extra] == "1"
        and "darwin" in platform
        and (platform, python) != (INTEL_MAC, "3.10")
    ):
        with pytest.raises(AssertionError, match="pynvx"):
            resolve(requirement, platform, python)
    else:
        assert (
            major_version(resolve(requirement, platform, python).get("fastai"))
            == MAJOR_VERSIONS[extra]
        )


@pytest.mark.parametrize(("platform", "python"), [t for t in TARGETS if "darwin" in t[0]])
def test_the_manuals_lines_for_fastai_1_on_a_mac(wheel, platform, python):
    [listed] = re.findall(r"^pip install \. (.*)", (ROOT / "docs/index.md").read_text(), re.M)
    requirements = [f"fastai_fasttok @ {wheel.as_uri()}", *listed.replace('"', "").split()]
    assert {"torch", "spacy"} <= resolve("\n".join(requirements), platform, python).keys()


@pytest.mark.parametrize(("platform", "python"), TARGETS)
def test_the_demos_requirements(platform, python):
    versions = resolve((ROOT / "requirements/base.txt").read_text(), platform, python)
    assert versions["numpy"].startswith("1.") == versions["torch"].startswith("2.2.")


@pytest.mark.parametrize("pip", ["pip==23.*", "pip==25.*", "pip"])
def test_pip(wheel, pip, tmp_path):
    """pip evaluates markers for this platform only. It keeps the torch that is here."""
    run(sys.executable, "-m", "pip", "install", "--target", tmp_path, pip)
    for extra, wanted in MAJOR_VERSIONS.items():
        requirements = f"{wheel}[{extra}]", f"torch=={version('torch')}"
        options = "install", "--quiet", "--dry-run", "--report", "-"
        report = json.loads(run(sys.executable, "-m", "pip", *options, *requirements, cwd=tmp_path))
        versions = {p["metadata"]["name"]: p["metadata"]["version"] for p in report["install"]}
        assert major_version(versions.get("fastai")) == wanted


@pytest.mark.parametrize("extra", ["fastai1", "fastai2"])
def test_poetry(wheel, extra, tmp_path):
    """Its lock is for all platforms at once."""
    (tmp_path / "pyproject.toml").write_text(
        '[tool.poetry]\npackage-mode = false\n[tool.poetry.dependencies]\npython = "~3.12"\n'
        f'fastai_fasttok = {{path = "{wheel}", extras = ["{extra}", "hf", "dask"]}}\n'
    )
    run("poetry", "lock", cwd=tmp_path)
    found = re.findall(r'name = "fastai"\nversion = "(.*)"', (tmp_path / "poetry.lock").read_text())
    assert list(map(major_version, found)) == [MAJOR_VERSIONS[extra]]
