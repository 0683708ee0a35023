"""What a user sees of fastai 1's data, as plain values that can be compared."""

import io

import numpy as np

from fastai import text as fastai


def plain(value):
    value = getattr(value, "data", value) if isinstance(value, fastai.ItemBase) else value
    if hasattr(value, "tolist"):
        value = value.tolist()
    return list(map(plain, value)) if isinstance(value, list | tuple) else value


def epoch(loader):
    """Each batch's parts, with their types."""
    if loader is None:
        return None
    getattr(loader.dataset, "on_epoch_begin", lambda: None)()
    return [[(part.dtype, part.tolist()) for part in batch] for batch in loader]


def snapshot(make):
    """All that training would see of the data that `make` builds."""
    np.random.seed(0)
    bunch = make()
    loaders = bunch.train_dl, bunch.train_dl, bunch.valid_dl, bunch.test_dl
    sets = [ds for ds in (bunch.train_ds, bunch.valid_ds, bunch.test_ds) if ds is not None]
    return {
        "itos": bunch.vocab.itos,
        "batches": list(map(epoch, loaders)),
        "ids": [[list(row) for row in ds.x.items] for ds in sets],
        "text": str(bunch.valid_ds[0]),
    }


def saved(data):
    data.save(file := io.BytesIO())
    return file.getvalue()


def reloaded(data, **options):
    return fastai.load_data(".", io.BytesIO(saved(data)), **options)
