"""fastai 1's `from_df` on two cores, beside stock."""

import argparse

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

    return measure(work, memory=True)[1]


def run(*arguments, repeat=1):
    return in_fresh_process(time_from_df, *arguments, overlay="v1", cores=2, repeat=repeat)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, help="only the first rows, to try the script")
    rows = parser.parse_args().rows
    table = []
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
    report("v1", table)


if __name__ == "__main__":
    main()
