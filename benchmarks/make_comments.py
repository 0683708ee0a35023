"""Builds a corpus like `comments` from a clone of github.com/umbrae/reddit-top-2.5-million."""

import argparse
import random
import re
import sys
from pathlib import Path

from benchmarks.own_data import write_records
from fastai_fasttok.cli.inputs import add_reading, read_columns

LONGEST = 900
PERSONAL = {
    r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+": "name@example.com",
    r"(?<![\w/])(/?u/|@)[\w-]{3,}": r"\1user",
    r"(?<!\d)\(?\d{3}\)?[ .-]\d{3}[ .-]\d{4}(?!\d)": "555-555-0100",
}


def self_posts(files, options):
    """Each distinct post that isn't for adults only, with the name of the first file to have it."""
    posts = {}
    for file in files:
        texts, for_adults = read_columns(str(file), ["selftext", "over_18"], options)
        for text, is_adult in zip(texts, for_adults, strict=True):
            if text.strip() and len(text) <= LONGEST and is_adult.lower() == "false":
                posts.setdefault(text, file.stem)
    return list(posts.items())


def anonymous(text):
    for pattern, replacement in PERSONAL.items():
        text = re.sub(pattern, replacement, text)
    return text


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clone", type=Path, help="the folder that has data/*.csv")
    parser.add_argument("-o", "--output", default="comments.jsonl.gz")
    parser.add_argument("--rows", type=int, default=200_000)
    add_reading(parser)
    options = parser.parse_args()
    if not (files := sorted(options.clone.glob("data/*.csv"))):
        sys.exit(f"{options.clone} has no data/*.csv. Pass the top folder of the clone.")
    posts = self_posts(files, options)
    sample = random.Random(0).sample(posts, min(options.rows, len(posts)))
    write_records(({"text": anonymous(t), "label": label} for t, label in sample), options.output)
    print(f"Wrote {len(sample):,} of {len(posts):,} posts to {options.output}.")


if __name__ == "__main__":
    main()
