"""Importing this lets stock fastai 2 use its workers, so that it can serve as the baseline.

It expects the name from fastcore, whose newest releases no longer have it.
"""

from concurrent.futures import ProcessPoolExecutor

from fastai.text import core

vars(core).setdefault("ProcessPoolExecutor", ProcessPoolExecutor)
