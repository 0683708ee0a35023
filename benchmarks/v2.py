"""fastai 2's `from_df` and batches on two cores, beside stock fastai and the simplest call."""

import argparse
import shutil
import tempfile
import time
import zlib
from functools import partial
from operator import attrgetter
from pathlib import Path
from statistics import median

from benchmarks.harness import in_fresh_process, measure, read_corpus, report

BATCHES = 100
# An epoch of all of `comments` takes stock several minutes.
CLASSIFIER_ROWS = 20_000
SHUFFLED_ROWS = 2_000_000
# Each way of making a classifier's data, and the simpler call that it is compared with.
BASELINES = {
    "get_y=lambda row: row.label": "ColReader",
    "get_x=lambda row: row.text": "ColReader",
    "get_y=lambda row: row.label.upper()": "ColReader",
    "get_x=lambda row: row.text[:200]": "ColReader",
    "attrgetter as get_x and get_y": "ColReader",
    "mid-level Datasets with pad_input": "ColReader",
    "language model, get_x=lambda row: row.text": "language model, ColReader",
    "language model, get_x=lambda row: row.text[::-1]": "language model, ColReader",
    "test_dl of paths": "test_dl of their texts",
    "test_dl of paths, beside reading them too": "read_text, then test_dl",
}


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


def classifier_loaders(way, table):
    from fastai_fasttok import v2

    from fastai.text import all as stock

    # Every label is in the training set.
    splitter = stock.MaskSplitter(table.label.duplicated() & (table.index % 5 == 0))
    if way.startswith("mid-level"):
        texts = [attrgetter("text"), v2.Tokenizer.from_df("text"), v2.Numericalize()]
        steps = [texts, [attrgetter("label"), stock.Categorize()]]
        rows = stock.Datasets(table, steps, splits=splitter(table))
        return rows.dataloaders(dl_type=v2.SortedDL, before_batch=stock.pad_input)
    is_lm = way.startswith("language model")
    own_getters = {
        "get_y=lambda row: row.label": {"get_y": lambda row: row.label},
        "get_x=lambda row: row.text": {"get_x": lambda row: row.text},
        "get_y=lambda row: row.label.upper()": {"get_y": lambda row: row.label.upper()},
        "get_x=lambda row: row.text[:200]": {"get_x": lambda row: row.text[:200]},
        "get_x=lambda row: row.text[::-1]": {"get_x": lambda row: row.text[::-1]},
        "attrgetter as get_x and get_y": {
            "get_x": attrgetter("text"),
            "get_y": attrgetter("label"),
        },
    }.get(way.removeprefix("language model, "), {})
    getters = {
        "get_x": stock.ColReader("text"),
        "get_y": None if is_lm else stock.ColReader("label"),
    }
    blocks = [v2.TextBlock.from_df("text", is_lm=is_lm), *([] if is_lm else [stock.CategoryBlock])]
    return v2.DataBlock(blocks, splitter=splitter, **getters | own_getters).dataloaders(table)


def time_ways(rows):
    """Each case gets a new tokenizer and loaders. The first run only warms the libraries up."""
    import pandas as pd

    table = pd.DataFrame(read_corpus("comments")[: rows or CLASSIFIER_ROWS])
    texts, times = list(table.text), {}
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{i}.txt") for i in range(len(texts))]
        for file, text in zip(files, texts, strict=True):
            file.write_text(text, "utf-8")
        new_items = {
            "test_dl of their texts": lambda: texts,
            "read_text, then test_dl": lambda: [file.read_text("utf-8") for file in files],
            **{way: lambda: files for way in BASELINES if way.startswith("test_dl of paths")},
        }
        for way in ["ColReader", *dict.fromkeys(BASELINES.values()), *BASELINES]:
            times[way] = time_way(way, table, new_items.get(way))
    return {"seconds": times["ColReader"][1], "times": times}


def time_way(way, table, new_items):
    """The seconds to make a loader, and those for its first epoch."""
    dls, making = measure(lambda: classifier_loaders(way, table))
    loader = dls.train
    if new_items:
        loader, making = measure(lambda: dls.test_dl(new_items()))
    return making["seconds"], measure(lambda: list(loader))[1]["seconds"]


def compare_baselines(rows):
    runs = [in_fresh_process(time_ways, rows, overlay="v2", cores=2)["times"] for _ in range(5)]
    times = {way: [median(run[way][step] for run in runs) for step in (0, 1)] for way in runs[0]}
    return [
        {
            "set-up": way,
            "baseline": baseline,
            "making, s": times[way][0],
            "an epoch, s": times[way][1],
            "epoch / baseline's": times[way][1] / times[baseline][1],
            "both / baseline's": sum(times[way]) / sum(times[baseline]),
        }
        for way, baseline in BASELINES.items()
    ]


def time_shuffles(ours, rows):
    """Only the texts' lengths take part in a shuffle, so the corpus's lengths are repeated."""
    import numpy as np

    from fastai_fasttok import v2

    from fastai.text import all as stock

    texts = [record["text"] for record in read_corpus("comments")[:rows]]
    lengths = np.resize(v2.FastTokenizer(fastai=2).encode(texts).lengths, rows or SHUFFLED_ROWS)
    module, items = v2 if ours else stock, [()] * len(lengths)
    stock.set_seed(0)
    classifier = module.SortedDL(items, res=lengths, shuffle=True)
    lm = module.LMDataLoader(items, lengths, shuffle=True)
    order, figures = measure(classifier.get_idxs)
    lm_seconds = measure(lm.get_idxs)[1]["seconds"]
    digest = zlib.crc32(np.array([*order, *lm.items.idxs]).tobytes())
    return {**figures, "lm": lm_seconds, "digest": digest}


def time_book(ours, rows):
    """Time the fastai book's code from a folder to an epoch of batches, and `tokenize_*`."""
    import pandas as pd
    import spacy  # noqa: F401

    import benchmarks.stock_workers  # noqa: F401
    from fastai_fasttok import v2

    from fastai.text import all as stock

    module = v2 if ours else stock
    table = pd.DataFrame(read_corpus("comments")[: rows or CLASSIFIER_ROWS])
    with tempfile.TemporaryDirectory() as scratch:
        folder, csv_file = Path(scratch, "texts"), Path(scratch, "texts.csv")
        table.to_csv(csv_file, index=False)
        for i, text in enumerate(table.text):
            (folder / "train" / f"{i}.txt").mk_write(text, "utf-8")

        def epoch():
            texts = module.TextBlock.from_folder(folder, is_lm=True)
            block = module.DataBlock(texts, get_items=stock.get_text_files)
            return list(block.dataloaders(folder).train)

        figures = measure(epoch)[1]
        shutil.rmtree(folder.with_name("texts_tok"), ignore_errors=True)
        calls = {
            "tokenize_texts": [list(table.text)],
            "tokenize_csv": [csv_file, "text"],
            "tokenize_folder": [folder],
        }
        for name, arguments in calls.items():
            figures[name] = measure(partial(getattr(module, name), *arguments))[1]["seconds"]
    return figures


def compare_book(rows):
    stock = in_fresh_process(time_book, False, rows, overlay="v2", cores=2)
    ours = in_fresh_process(time_book, True, rows, overlay="v2", cores=2, repeat=3)
    names = {name: f"{name}, s" for name in ours} | {"seconds": "from_folder and an epoch, s"}
    compare("v2-book", names, stock, ours)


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
    report("v2-setups", compare_baselines(rows))
    compare_book(rows)
    stock, ours = (
        in_fresh_process(time_shuffles, is_ours, rows, overlay="v2", cores=2, repeat=3)
        for is_ours in (False, True)
    )
    assert stock["digest"] == ours["digest"], "The orders differ."
    compare("v2-shuffle", {"seconds": "classifier, s", "lm": "language model, s"}, stock, ours)


if __name__ == "__main__":
    main()
