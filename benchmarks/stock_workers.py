"""Importing this lets stock fastai 2 use its workers, so that it can serve as the baseline.

fastai 2 expects fastcore to export the name below, and fastcore's newest releases don't.
"""

from concurrent.futures import ProcessPoolExecutor

from fastai.text import core

vars(core).setdefault("ProcessPoolExecutor", ProcessPoolExecutor)
