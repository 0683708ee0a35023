"""The path by which released pickles name this class."""

from fastai_fasttok.adapters.corpora import NumberedRows as NumberedRows
