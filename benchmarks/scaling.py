"""`encode` and `from_df` at two sizes and on two cores, beside Arrow's splitting and numbering."""

import argparse
import functools
import itertools

from benchmarks.harness import (
    fresh_call,
    in_turns,
    measure,
    read_table,
    report,
)

COPIES = 10
BATCHES = 500


def time_arrow(corpus, rows, copies):
    import pyarrow as pa
    import pyarrow.compute as compute

    column = read_table(corpus, rows, copies).text

    def work():
        texts = pa.array(column, pa.large_string())
        return compute.list_flatten(compute.utf8_split_whitespace(texts)).dictionary_encode()

    return {**measure(work, rows=len(column))[1], "rows": len(column)}


def time_encode(corpus, rows, copies, fastai, n_cpus):
    from fastai_fasttok import FastTokenizer

    column = read_table(corpus, rows, copies).text

    def work():
        return FastTokenizer(fastai=fastai, n_cpus=n_cpus).encode(column)

    return measure(work, rows=len(column))[1]


def time_v1(kind, rows):
    from fastai_fasttok.v1 import FastTokenizer

    from fastai.text import TextClasDataBunch, TextLMDataBunch

    table = read_table("comments", rows, COPIES)
    frames = table[len(table) // 10 :], table[: len(table) // 10]
    from_df = (TextLMDataBunch if kind == "language model" else TextClasDataBunch).from_df
    columns = {"text_cols": "text", "label_cols": "label"}
    return time_batches(
        lambda: from_df(".", *frames, tokenizer=FastTokenizer(), **columns).train_dl, len(table)
    )


def time_v2(kind, rows):
    from fastai_fasttok import v2

    table = read_table("comments", rows, COPIES)
    options = {"is_lm": True} if kind == "language model" else {"label_col": "label"}
    from_df = functools.partial(v2.TextDataLoaders.from_df, table, text_col="text", **options)
    return time_batches(lambda: from_df().train, len(table))


def time_batches(make_loader, rows):
    def first_batch():
        batches = iter(loader := make_loader())
        next(batches)
        return loader, batches

    (loader, batches), figures = measure(first_batch, memory=True, own_time=True, rows=rows)
    count = min(BATCHES, len(loader) - 1)
    later = measure(lambda: list(itertools.islice(batches, count)))[1]["seconds"]
    return figures | {"later batch": later / count}


def compare_encode(*data):
    """A row of results for each version of fastai."""
    versions = 1, 2
    ours = {
        (fastai, cores): fresh_call(time_encode, *data, fastai, cores, cores=cores)
        for fastai, cores in itertools.product(versions, (1, 2))
    }
    arrow, *runs = in_turns(fresh_call(time_arrow, *data, cores=1), *ours.values(), repeat=3)
    seconds = {key: run["seconds"] for key, run in zip(ours, runs, strict=True)}
    for fastai in versions:
        one, two = seconds[fastai, 1], seconds[fastai, 2]
        yield {
            "rows": f"{arrow['rows']:,}",
            "rules": f"fastai {fastai}",
            "Arrow, s": arrow["seconds"],
            "one core, s": one,
            "one core / Arrow": one / arrow["seconds"],
            "two cores, s": two,
            "one core / two": one / two,
        }


def compare_from_df(rows):
    ours = {
        (version, kind): fresh_call(function, kind, rows, overlay=version, cores=2)
        for version, function in (("v1", time_v1), ("v2", time_v2))
        for kind in ("language model", "classifier")
    }
    baseline = fresh_call(time_arrow, "comments", rows, COPIES, cores=1)
    arrow, *runs = in_turns(baseline, *ours.values(), repeat=3)
    for (version, kind), run in zip(ours, runs, strict=True):
        yield {
            "fastai": version,
            "data": kind,
            "to the first batch, s": run["seconds"],
            "ours / Arrow": run["seconds"] / arrow["seconds"],
            "main thread's share": run["own_seconds"] / run["seconds"],
            "adds, MB": run["added_mb"],
            "later batches, ms": run["later batch"] * 1000,
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, help="only the first rows, to try the script")
    rows = parser.parse_args().rows
    table = [row for copies in (1, COPIES) for row in compare_encode("comments", rows, copies)]
    report("cores", table)
    report("two-million", list(compare_from_df(rows)))


if __name__ == "__main__":
    main()
