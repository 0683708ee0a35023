"""`encode` and `from_df` at two sizes and on two cores, beside Arrow's splitting and numbering."""

import argparse
import functools
import itertools

from benchmarks.harness import has_corpus, in_fresh_process, measure, read_table, report

COPIES = 10
BATCHES = 500


def time_arrow(corpus, rows, copies):
    import pyarrow as pa
    import pyarrow.compute as compute

    column = read_table(corpus, rows, copies).text

    def work():
        texts = pa.array(column, pa.large_string())
        return compute.list_flatten(compute.utf8_split_whitespace(texts)).dictionary_encode()

    return {**measure(work)[1], "rows": len(column)}


def time_encode(corpus, rows, copies, n_cpus):
    import spacy  # noqa: F401

    from fastai_fasttok import FastTokenizer

    column = read_table(corpus, rows, copies).text
    tokenizer, making = measure(lambda: FastTokenizer(n_cpus=n_cpus))
    first, second = (measure(lambda: tokenizer.encode(column))[1]["seconds"] for _ in range(2))
    return {"seconds": making["seconds"] + first, "second pass": second / first}


def time_v1(kind, rows):
    from fastai_fasttok.v1 import FastTokenizer

    from fastai.text import TextClasDataBunch, TextLMDataBunch

    table = read_table("comments", rows, COPIES)
    frames = table[len(table) // 10 :], table[: len(table) // 10]
    from_df = (TextLMDataBunch if kind == "language model" else TextClasDataBunch).from_df
    columns = {"text_cols": "text", "label_cols": "label"}
    data, figures = measure(
        lambda: from_df(".", *frames, tokenizer=FastTokenizer(), **columns), memory=True
    )
    return figures | time_batches(data.train_dl)


def time_v2(kind, rows):
    import spacy  # noqa: F401

    from fastai_fasttok import v2

    from fastai.text.all import CategoryBlock, ColReader, MultiCategoryBlock

    table = read_table("comments", rows, COPIES)
    from_df = functools.partial(v2.TextDataLoaders.from_df, table, text_col="text")
    if kind == "multi-label":
        table["label"] += " " + table.label.str[0]

    def from_block():
        blocks = v2.TextBlock.from_df("text"), CategoryBlock
        readers = {"get_x": ColReader("text"), "get_y": ColReader("label")}
        return v2.DataBlock(blocks, **readers).dataloaders(table)

    work = {
        "language model": lambda: from_df(is_lm=True),
        "classifier": lambda: from_df(label_col="label"),
        "multi-label": lambda: from_df(
            label_col="label", label_delim=" ", y_block=MultiCategoryBlock
        ),
        "DataBlock": from_block,
    }[kind]
    dls, figures = measure(work, memory=True)
    return figures | time_batches(dls.train)


def time_batches(loader):
    batches, count = iter(loader), min(BATCHES, len(loader) - 1)
    first = measure(lambda: next(batches))[1]["seconds"]
    later = measure(lambda: list(itertools.islice(batches, count)))[1]["seconds"]
    return {"first batch": first, "later batch": later / count}


def compare_encode(*data):
    arrow = in_fresh_process(time_arrow, *data, cores=1, repeat=3)
    one, two = (in_fresh_process(time_encode, *data, n, cores=n, repeat=3) for n in (1, 2))
    return {
        "corpus": data[0],
        "rows": f"{arrow['rows']:,}",
        "Arrow, s": arrow["seconds"],
        "one core, s": one["seconds"],
        "one core / Arrow": one["seconds"] / arrow["seconds"],
        "two cores, s": two["seconds"],
        "one core / two": one["seconds"] / two["seconds"],
        "second pass / first": one["second pass"],
    }


def compare_from_df(rows, arrow_seconds):
    kinds = "language model", "classifier", "multi-label", "DataBlock"
    for version, function, count in (("v1", time_v1, 2), ("v2", time_v2, 4)):
        for kind in kinds[:count]:
            run = in_fresh_process(function, kind, rows, overlay=version, cores=2)
            yield {
                "fastai": version,
                "data": kind,
                "seconds": run["seconds"],
                "ours / Arrow": run["seconds"] / arrow_seconds,
                "adds, MB": run["added_mb"],
                "first batch, s": run["first batch"],
                "later batches, ms": run["later batch"] * 1000,
            }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, help="only the first rows, to try the script")
    rows = parser.parse_args().rows
    table = [compare_encode("comments", rows, copies) for copies in (1, COPIES)]
    others = filter(has_corpus, ("posts", "emotions", "languages"))
    table += [compare_encode(corpus, rows, 1) for corpus in others]
    report("cores", table)
    report("two-million", list(compare_from_df(rows, table[1]["Arrow, s"])))


if __name__ == "__main__":
    main()
