"""Writes the stored results into the manual, and draws the README's chart from them."""

import json
import re

from matplotlib.figure import Figure

from benchmarks.harness import RESULTS, ROOT, markdown_table
from benchmarks.words import OURS

PAGE = ROOT / "docs" / "benchmarks.md"
CHART = ROOT / "docs" / "speed.png"


def stored(name):
    return json.loads((RESULTS / f"{name}.json").read_text())


def with_tables(page):
    """The page, with each `<!-- table: name -->` followed by that result's table."""
    return (
        re.sub(
            r"(<!-- table: ([\w-]+) -->\n)\n?(?:\|.*\n)*\n?",
            lambda found: f"{found[1]}\n{markdown_table(stored(found[2]))}\n\n",
            page.read_text(),
        ).rstrip("\n")
        + "\n"
    )


def draw_chart():
    rows = sorted(
        (r for r in stored("words") if r["corpus"] == "comments"), key=lambda r: r["seconds"]
    )
    figure = Figure(figsize=(8.5, 3.4), layout="constrained")
    figure.get_layout_engine().set(w_pad=0.2)
    axes = figure.subplots()
    bars = axes.barh(
        [row["tokenizer"] for row in rows],
        [row["seconds"] for row in rows],
        color=["#1f77b4" if row["tokenizer"] == OURS else "#b8bec6" for row in rows],
    )
    axes.bar_label(bars, [f"{row['seconds']:.3g} s" for row in rows], padding=4)
    axes.set_xlim(0, rows[-1]["seconds"] * 1.12)
    axes.invert_yaxis()
    axes.set_xlabel("seconds (only ours and fastai run fastai's rules)")
    axes.set_title("200,000 Reddit posts to tokens, on one core, cold", loc="left")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(CHART, dpi=110, metadata={"Software": None})


if __name__ == "__main__":
    PAGE.write_text(with_tables(PAGE))
    draw_chart()
