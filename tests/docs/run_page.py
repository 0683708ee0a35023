"""Runs a Markdown page's Python and console examples in order, in this process and folder.

A second argument names a module: the examples that import it are left out.
"""

import re
import shlex
import subprocess
import sys
from pathlib import Path

BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)

if __name__ == "__main__":
    page, names = Path(sys.argv[1]), {"__name__": "__main__"}
    for language, code in BLOCK.findall(page.read_text()):
        if any(f"from {module} import" in code for module in sys.argv[2:]):
            continue
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        for arguments in re.findall(r"^\$ fasttok (.*)", code, re.MULTILINE):
            command = [sys.executable, "-m", "fastai_fasttok", *shlex.split(arguments)]
            subprocess.run(command, check=True)
