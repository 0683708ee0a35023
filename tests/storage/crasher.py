"""Stores a new corpus over copies of an old one, and fails at a later point in each.

python crasher.py (save | encode) (kill | full) OLD SOURCE FOLDER
"""

import itertools
import os
import resource
import shutil
import signal
import sys
from pathlib import Path

import filelock  # noqa: F401  (imported before the forks, to save each the time)
import pandas  # noqa: F401

from fastai_fasttok.storage import encode_files
from tests.storage.helpers import sentences, splitter

TEXTS = sentences(40, seed=1)


def store(way, source, path):
    if way == "save":
        splitter().encode(TEXTS).save(path)
    else:
        encode_files(source, path, splitter(), include_bos=False, block_bytes=800)


def arrange_failure(failure, step, path):
    if failure == "full":
        # Writing past the limit fails as it does on a full disk.
        resource.setrlimit(resource.RLIMIT_FSIZE, (step * 150, step * 150))
        return
    steps = itertools.count()

    def before_each_change(event, arguments):
        changes = event in ("os.rename", "os.remove", "os.mkdir", "os.rmdir")
        writes = event == "open" and arguments[1] in ("r+", "w") and str(path) in str(arguments[0])
        if (changes or writes) and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(before_each_change)


def main(way, failure, old, source, folder):
    for step in itertools.count():
        path = shutil.copytree(old, Path(folder) / f"{step:03}")
        if os.fork() == 0:
            arrange_failure(failure, step, path)
            try:
                store(way, source, path)
            except OSError as error:
                os._exit(3 if "Free some space" in str(error) else 4)
            os._exit(0)
        status = os.waitstatus_to_exitcode(os.wait()[1])
        if status == 0:
            return
        assert status == (3 if failure == "full" else -signal.SIGKILL)


if __name__ == "__main__":
    main(*sys.argv[1:])
