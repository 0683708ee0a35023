"""fastai 2's `from_df` and batches on two cores, beside stock fastai."""

import argparse
import time
import zlib
from functools import partial

from benchmarks.harness import in_fresh_process, measure, read_corpus, report

BATCHES = 100
# An epoch of all of `comments` takes stock several minutes.
EPOCH_ROWS = 10_000
# Each way to read the items, as the DataBlock's `get_x` and `get_y`, and whether it is for a
# language model.
GETTERS = {
    "a classifier": (None, None, False),
    "a classifier, with a getter that cuts the text": (lambda row: row.text[:200], None, False),
    "a classifier, with a getter for the label": (None, lambda row: row.label.upper(), False),
    "a language model, with a getter that reverses the text": (
        lambda row: row.text[::-1],
        None,
        True,
    ),
    "a language model, with a getter that needs a whole Series": (
        lambda row: row.loc["text"],
        None,
        True,
    ),
}


def time_from_df(ours, rows):
    import pandas as pd

    import benchmarks.stock_workers  # noqa: F401
    from fastai_fasttok import v2

    from fastai.text import all as stock

    if not ours:
        import spacy  # noqa: F401
    table, loaders = (
        pd.DataFrame(read_corpus("comments")[:rows]),
        (v2 if ours else stock).TextDataLoaders,
    )
    dls, figures = measure(lambda: loaders.from_df(table, text_col="text", is_lm=True), memory=True)
    batches = iter(dls.train)
    next(batches)  # the epoch's shuffle, which is not a cost of each batch
    count = min(BATCHES, len(dls.train) - 1)
    start = time.perf_counter()
    for _ in range(count):
        next(batches)
    return {**figures, "batch_ms": (time.perf_counter() - start) / count * 1000}


def time_epochs(ours, rows):
    """An epoch with each of `GETTERS`, and a `test_dl`, with a checksum of their batches."""
    import pandas as pd

    import benchmarks.stock_workers  # noqa: F401
    from fastai_fasttok import v2

    from fastai.text import all as stock

    module, table = v2 if ours else stock, pd.DataFrame(read_corpus("comments")[:rows])
    # Every label is in the training set.
    splitter = stock.MaskSplitter(table.label.duplicated() & (table.index % 5 == 0))
    figures, digest = {}, 0
    for name, (get_x, get_y, is_lm) in GETTERS.items():
        blocks = [module.TextBlock.from_df("text", is_lm=is_lm), stock.CategoryBlock][: 2 - is_lm]
        get_y = None if is_lm else get_y or stock.ColReader("label")
        getters = {"get_x": get_x or stock.ColReader("text"), "get_y": get_y}
        stock.set_seed(0)
        dls = module.DataBlock(blocks, splitter=splitter, **getters).dataloaders(table)
        batches, epoch = measure(partial(list, dls.train))
        figures[f"an epoch of {name}, s"] = epoch["seconds"]
        for part in (part for batch in batches for part in batch):
            digest = zlib.crc32(part.numpy().tobytes(), digest)
        if not (get_x or is_lm or "label" in name):
            test = measure(lambda dls=dls: list(dls.test_dl(table)))[1]
            figures["test_dl and its batches, s"] = test["seconds"]
    return {"seconds": sum(figures.values()), "figures": figures, "digest": digest}


def compare(name, stock, ours):
    rows = [
        {"figure": key, "stock": stock[key], "ours": value, "stock / ours": stock[key] / value}
        for key, value in ours.items()
    ]
    report(name, rows)


def both(function, rows):
    where = {"overlay": "v2", "cores": 2}
    stock = in_fresh_process(function, False, rows, **where)
    return stock, in_fresh_process(function, True, rows, repeat=3, **where)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, help="only the first rows, to try the script")
    rows = parser.parse_args().rows
    names = {"seconds": "from_df, s", "added_mb": "memory added, MB", "batch_ms": "one batch, ms"}
    compare("v2", *({names[key]: run[key] for key in names} for run in both(time_from_df, rows)))
    stock, ours = both(time_epochs, rows or EPOCH_ROWS)
    assert stock["digest"] == ours["digest"], "The training batches differ."
    compare("v2-epochs", stock["figures"], ours["figures"])


if __name__ == "__main__":
    main()
