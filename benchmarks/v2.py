"""fastai 2's `from_df(is_lm=True)` and its batches on two cores, beside stock."""

import argparse
import time

from benchmarks.harness import in_fresh_process, measure, read_corpus, report

BATCHES = 100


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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, help="only the first rows, to try the script")
    rows = parser.parse_args().rows
    stock = in_fresh_process(time_from_df, False, rows, overlay="v2", cores=2)
    ours = in_fresh_process(time_from_df, True, rows, overlay="v2", cores=2, repeat=3)
    names = {"seconds": "from_df, s", "added_mb": "memory added, MB", "batch_ms": "one batch, ms"}
    report(
        "v2",
        [
            {
                "figure": name,
                "stock": stock[key],
                "ours": ours[key],
                "stock / ours": stock[key] / ours[key],
            }
            for key, name in names.items()
        ],
    )


if __name__ == "__main__":
    main()
