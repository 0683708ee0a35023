"""`python -m fastai_fasttok` is the `fasttok` command."""

import sys

from fastai_fasttok.cli import main

if __name__ == "__main__":
    sys.exit(main())
