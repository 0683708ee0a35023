"""fastai 1's `from_df` on two cores, beside stock, and its options beside the plain call."""

import argparse
import tempfile
import warnings

from benchmarks.harness import in_fresh_process, measure, read_table, report


def time_from_df(bunch, ours, rows):
    from fastai_fasttok.v1 import FastTokenizer

    from fastai import text

    table = read_table("comments", rows)
    cut = len(table) // 10
    from_df, tokenizer_class = (
        getattr(text, bunch).from_df,
        FastTokenizer if ours else text.Tokenizer,
    )

    def work():
        frames, columns = (table[cut:], table[:cut]), {"text_cols": "text", "label_cols": "label"}
        return from_df(".", *frames, tokenizer=tokenizer_class(), **columns)

    data, figures = measure(work, memory=True)
    if ours:
        with tempfile.TemporaryDirectory() as folder:
            figures["save"] = measure(lambda: data.save(f"{folder}/data.pkl"))[1]["seconds"]
            figures["load"] = measure(lambda: text.load_data(folder, "data.pkl"))[1]["seconds"]
    return figures


def run(*arguments, repeat=1):
    return in_fresh_process(time_from_df, *arguments, overlay="v1", cores=2, repeat=repeat)


def with_columns(**columns):
    return lambda table: table.assign(**columns)


FLAGS = {f"flag {n}": lambda t, n=n: (t.label.str.len() % n == 0).astype(int) for n in range(2, 8)}
# For each option, how it changes the table, and its arguments for `from_df`.
OPTIONS = {
    "plain": (None, {}),
    "delimited labels": (
        with_columns(label=lambda t: t.label + " " + t.label.str[0]),
        {"label_delim": " "},
    ),
    "six columns of labels": (with_columns(**FLAGS), {"label_cols": list(FLAGS)}),
    "fractions as labels": (with_columns(label=lambda t: t.label.str.len() / 2), {}),
    "two text columns": (None, {"text_cols": ["label", "text"], "mark_fields": True}),
    "a number beside the text": (
        with_columns(number=lambda t: t.label.str.len()),
        {"text_cols": ["number", "text"]},
    ),
    "columns of Python strings": (lambda table: table.astype(object), {}),
    "missing texts": (with_columns(text=lambda t: t.text.mask(t.index % 1000 == 0)), {}),
    "data block API, FastProcessor": (None, None),
    "data block API, fastai's processors": (None, None),
}


def time_option(name, rows):
    from fastai_fasttok.v1 import FastProcessor, FastTokenizer

    from fastai import text

    warnings.simplefilter("ignore")  # about missing texts, and classes not in the training set
    (change, options), table = OPTIONS[name], read_table("comments", rows)
    table, cut = change(table) if change else table, len(table) // 10

    def from_df(tokenizer):
        arguments = {"text_cols": "text", "label_cols": "label", "tokenizer": tokenizer, **options}
        return text.TextClasDataBunch.from_df(".", table[cut:], table[:cut], **arguments)

    def from_blocks(tokenizer):
        if name.endswith("FastProcessor"):
            steps = [FastProcessor(tokenizer=tokenizer)]
        else:
            steps = [text.TokenizeProcessor(tokenizer=tokenizer), text.NumericalizeProcessor()]
        texts = text.TextList.from_df(table, cols="text", processor=steps)
        return texts.split_by_rand_pct(0.1).label_from_df("label").databunch()

    make = from_blocks if options is None else from_df
    return measure(lambda: next(iter(make(FastTokenizer()).train_dl)))[1]


def compare_options(rows):
    seconds = {
        name: in_fresh_process(time_option, name, rows, overlay="v1", cores=2)["seconds"]
        for name in OPTIONS
    }
    return [
        {"with": name, "seconds": each, "times plain": each / seconds["plain"]}
        for name, each in seconds.items()
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, help="only the first rows, to try the script")
    rows = parser.parse_args().rows
    table, saving = [], []
    for bunch in ("TextLMDataBunch", "TextClasDataBunch"):
        stock, ours = run(bunch, False, rows), run(bunch, True, rows, repeat=3)
        table.append(
            {
                "from_df": bunch,
                "stock, s": stock["seconds"],
                "ours, s": ours["seconds"],
                "times stock": stock["seconds"] / ours["seconds"],
                "stock adds, MB": stock["added_mb"],
                "ours adds, MB": ours["added_mb"],
            }
        )
        saving.append(
            {
                "data": bunch,
                "save, s": ours["save"],
                "load_data, s": ours["load"],
                "save / our from_df": ours["save"] / ours["seconds"],
                "load_data / our from_df": ours["load"] / ours["seconds"],
            }
        )
    report("v1", table)
    report("v1-saving", saving)
    report("v1-options", compare_options(rows))


if __name__ == "__main__":
    main()
