"""fastai 1's `from_df` on two cores, beside stock, and at ten times the rows."""

import argparse
import tempfile

from benchmarks.harness import in_fresh_process, measure, read_corpus, report
from benchmarks.scaled import scaled_texts


def time_from_df(bunch, ours, rows, copies=1):
    import pandas as pd

    from fastai_fasttok.v1 import FastTokenizer

    from fastai import text

    table = pd.DataFrame(read_corpus("comments")[:rows])
    if copies > 1:
        table = pd.concat(table.assign(text=t) for t in scaled_texts(list(table.text), copies))
    cut = len(table) // 10
    from_df, tokenizer_class = (
        getattr(text, bunch).from_df,
        FastTokenizer if ours else text.Tokenizer,
    )

    def work():
        frames, columns = (table[cut:], table[:cut]), {"text_cols": "text", "label_cols": "label"}
        return from_df(".", *frames, tokenizer=tokenizer_class(), **columns)

    data, figures = measure(work, memory=True)
    if ours and copies == 1:
        with tempfile.TemporaryDirectory() as folder:
            figures["save"] = measure(lambda: data.save(f"{folder}/data.pkl"))[1]["seconds"]
            figures["load"] = measure(lambda: text.load_data(folder, "data.pkl"))[1]["seconds"]
    return {**figures, "rows": len(table)}


def run(*arguments, repeat=1):
    return in_fresh_process(time_from_df, *arguments, overlay="v1", cores=2, repeat=repeat)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, help="only the first rows, to try the script")
    rows = parser.parse_args().rows
    table, saving, small = [], [], None
    for bunch in ("TextLMDataBunch", "TextClasDataBunch"):
        stock, ours = run(bunch, False, rows), run(bunch, True, rows, repeat=3)
        small = small or ours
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
    large = run("TextLMDataBunch", True, rows, 10)
    report(
        "v1-scaling",
        [
            {
                "rows": f"{size['rows']:,}",
                "seconds": size["seconds"],
                "times the smaller": size["seconds"] / small["seconds"],
                "adds, MB": size["added_mb"],
            }
            for size in (small, large)
        ],
    )


if __name__ == "__main__":
    main()
