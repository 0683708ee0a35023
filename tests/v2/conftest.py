import importlib
import os

from fastcore.basics import defaults

if os.name == "nt":
    # There each worker imports torch anew, so only the tests that ask for workers get them.
    defaults.cpus = 0

importlib.import_module("benchmarks.stock_workers")  # after that, since fastai reads it on import
