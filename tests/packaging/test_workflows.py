"""GitHub's workflows, and the options with which they build wheels."""

import os
import re
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from tests.shared import ROOT

WORKFLOWS = ROOT / ".github" / "workflows"
PYTHONS = re.findall(r"Python :: 3\.(\d+)", (ROOT / "setup.cfg").read_text())
# For each machine of the workflow: its platform, its architectures, and the wheels that it builds.
MACHINES = {
    "ubuntu-latest": ("linux", "x86_64", ["manylinux_x86_64"]),
    "ubuntu-24.04-arm": ("linux", "aarch64", ["manylinux_aarch64"]),
    "macos-latest": ("macos", None, ["macosx_x86_64", "macosx_arm64"]),
    "windows-latest": ("windows", "AMD64,x86", ["win_amd64"]),
}
needs_cibuildwheel = pytest.mark.skipif(
    sys.version_info < (3, 11), reason="cibuildwheel needs Python 3.11"
)


def run(*command):
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def test_the_workflows_pass_actionlint():
    installed_by_make = Path(sys.prefix, "actionlint", "bin", "actionlint")
    actionlint = shutil.which(installed_by_make) or shutil.which("actionlint")
    if not actionlint and not os.environ.get("FASTTOK_REQUIRE_ACTIONLINT"):
        pytest.skip("needs actionlint, which make installs if it finds micromamba")
    assert actionlint, "actionlint is not installed"
    run(actionlint, *WORKFLOWS.glob("*.yml"))


@needs_cibuildwheel
def test_these_tests_have_the_workflows_cibuildwheel_and_machines():
    workflow = (WORKFLOWS / "wheels.yml").read_text()
    assert re.findall(r"cibuildwheel==(\S+)", workflow) == [version("cibuildwheel")]
    assert f"system: [{', '.join(MACHINES)}]" in workflow


@needs_cibuildwheel
@pytest.mark.parametrize("machine", MACHINES)
def test_cibuildwheel_takes_the_options_and_builds_for_every_supported_python(machine):
    platform, architectures, tags = MACHINES[machine]
    options = ["--platform", platform, *(["--archs", architectures] if architectures else [])]
    result = run(sys.executable, "-m", "cibuildwheel", "--print-build-identifiers", *options)
    assert result.stdout.split() == [f"cp3{minor}-{tag}" for minor in PYTHONS for tag in tags]
    assert result.stderr == ""
