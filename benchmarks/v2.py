"""fastai 2's `from_df` and its batches on two cores, beside stock."""

import argparse
import time
import zlib

from benchmarks.harness import in_fresh_process, measure, read_corpus, report

BATCHES = 100
# An epoch of all of `comments` takes stock several minutes.
CLASSIFIER_ROWS = 20_000


def time_from_df(ours, rows):
    import pandas as pd
    import spacy  # noqa: F401

    import benchmarks.stock_workers  # noqa: F401
    from fastai_fasttok import v2

    from fastai.text import all as stock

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


def time_classifier(ours, rows):
    import pandas as pd

    import benchmarks.stock_workers  # noqa: F401
    from fastai_fasttok import v2

    from fastai.text import all as stock

    table = pd.DataFrame(read_corpus("comments")[: rows or CLASSIFIER_ROWS])
    table["held_out"] = table.label.duplicated() & (table.index % 5 == 0)
    stock.set_seed(0)
    loaders = (v2 if ours else stock).TextDataLoaders
    dls = loaders.from_df(table, text_col="text", label_col="label", valid_col="held_out")
    batches, epoch = measure(lambda: list(dls.train))
    digest = zlib.crc32(b"".join(part.numpy().tobytes() for batch in batches for part in batch))
    return {
        **epoch,
        "digest": digest,
        "table": measure(lambda: list(dls.test_dl(table)))[1]["seconds"],
        "list": measure(lambda: list(dls.test_dl(list(table.text))))[1]["seconds"],
    }


def compare(name, figures, stock, ours):
    rows = [
        {
            "figure": figure,
            "stock": stock[key],
            "ours": ours[key],
            "stock / ours": stock[key] / ours[key],
        }
        for key, figure in figures.items()
    ]
    report(name, rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, help="only the first rows, to try the script")
    rows = parser.parse_args().rows
    stock = in_fresh_process(time_from_df, False, rows, overlay="v2", cores=2)
    ours = in_fresh_process(time_from_df, True, rows, overlay="v2", cores=2, repeat=3)
    names = {"seconds": "from_df, s", "added_mb": "memory added, MB", "batch_ms": "one batch, ms"}
    compare("v2", names, stock, ours)
    stock = in_fresh_process(time_classifier, False, rows, overlay="v2", cores=2)
    ours = in_fresh_process(time_classifier, True, rows, overlay="v2", cores=2, repeat=3)
    assert stock["digest"] == ours["digest"], "The training batches differ."
    names = {"seconds": "an epoch, s", "table": "test_dl of a table, s", "list": "of a list, s"}
    compare("v2-classifier", names, stock, ours)


if __name__ == "__main__":
    main()
