"""fastai 2's `tokenize_` functions, which return and write the same as fastai's."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas

from fastai_fasttok.core.tokenizer import FastTokenizer
from fastai_fasttok.engines.rules import EachToken, Rule
from fastai_fasttok.engines.stock_rules import v2_replace_space
from fastai_fasttok.errors import InputError
from fastai_fasttok.files.csv_frames import CsvTable
from fastai_fasttok.texts import Texts, check_column, is_missing, warn_of_missing
from fastai_fasttok.training.frames import as_frame
from fastai_fasttok.v2 import token_files
from fastai_fasttok.v2.rows import counter_of
from fastai_fasttok.v2.text_io import column_names, column_texts, read_text, relative_names
from fastai_fasttok.v2.tok_and_rules import build_tokenizer, encode_counted, train_if_needed

from fastai.data.transforms import get_files
from fastai.text import core
from fastai.text.core import L


def tokenize_texts(
    texts: Any, n_workers: int | None = None, rules: Iterable[Rule] | None = None, tok: Any = None
) -> Any:
    """Tokenize `texts`, and return an `L` with an `L` of tokens for each text, as fastai does."""
    texts, rules = _read_by_first_rules(texts, rules)
    tokenizer = _tokenizer(tok, rules, n_workers)
    checked = Texts.check([texts], tokenizer.pipeline.markers(1), tokenizer.n_cpus)
    tokenizer = train_if_needed(tokenizer, checked)
    return L(list(map(L, tokenizer.pipeline.encode(checked).to_lists())))


def parallel_tokenize(
    items: Any,
    tok: Any = None,
    rules: Iterable[Rule] | None = None,
    n_workers: int | None = None,
    progress: bool = False,
    post_rules: Iterable[Rule] | None = None,
) -> Iterator[tuple[int, Any]]:
    """Yield each item's index and its tokens. Unlike in fastai, they come in the items' order.

    `progress` has no effect: any job that takes over a second shows a progress bar.
    """
    del progress
    items, rules = _read_by_first_rules(items, rules)
    tokenizer = _tokenizer(tok, rules, n_workers, post_rules)
    checked = Texts.check([items], tokenizer.pipeline.markers(1), tokenizer.n_cpus)
    # Without `rules`, fastai's `parallel_tokenize` trains SentencePiece on the raw texts.
    learns_raw_texts = rules is None and hasattr(tok, "setup")
    if learns_raw_texts:
        train_if_needed(build_tokenizer(tok, []), checked)
    tokenizer = train_if_needed(tokenizer, checked)
    yield from enumerate(map(L, tokenizer.pipeline.encode(checked).to_lists()))


def tokenize_df(
    df: Any,
    text_cols: Any,
    n_workers: int | None = None,
    rules: Iterable[Rule] | None = None,
    mark_fields: bool | None = None,
    tok: Any = None,
    tok_text_col: str = "text",
    include_eos: bool = False,
) -> tuple[Any, Counter[str]]:
    """Tokenize the `text_cols` of `df`, and return a new DataFrame and a `Counter` of the tokens.

    As in fastai, the new DataFrame has the tokens in `tok_text_col` and their number in
    `{tok_text_col}_length`, in place of `text_cols`. `include_eos` ends each row in `xxeos`.
    `df` may also be a polars DataFrame, an Arrow table or a `datasets.Dataset`.
    """
    df, tokenizer = as_frame(df), _tokenizer(tok, rules, n_workers)
    names = column_names(df, text_cols)
    markers = tokenizer.pipeline.markers(len(names), eos=include_eos, fields=mark_fields)
    texts = column_texts(df, names, markers, tokenizer.n_cpus)
    corpus, counts = encode_counted(tokenizer, texts)
    frame = df.drop(columns=names)
    frame[tok_text_col] = np.fromiter(map(L, corpus.to_lists()), object, len(corpus))
    frame[f"{tok_text_col}_length"] = corpus.lengths
    return frame, counter_of(corpus, counts)


def tokenize_csv(
    fname: str | Path,
    text_cols: Any,
    outname: str | Path | None = None,
    n_workers: int | None = None,
    rules: Iterable[Rule] | None = None,
    mark_fields: bool | None = None,
    tok: Any = None,
    header: Any = "infer",
    chunksize: int = 50000,
    *,
    delimiter: str | None = None,
    quoting: int = csv.QUOTE_MINIMAL,
    encoding: str | None = None,
) -> None:
    """Tokenize the `text_cols` of the CSV file `fname`, and write the table to `outname`.

    As in fastai, `outname` is `NAME_tok.csv` by default, spaces separate the tokens, and the counts
    are written to a `.pkl` file beside it, for `load_tokenized_csv`. The other columns keep their
    values as they were written. `header`, `delimiter`, `quoting` and `encoding` say how to read
    `fname`, as in `from_csv`. The output always has commas, and is UTF-8.
    """
    source = Path(fname)
    target = source.with_name(f"{source.stem}_tok.csv") if outname is None else Path(outname)
    if not isinstance(chunksize, int) or chunksize < 1:
        raise InputError(f"chunksize= takes a number of rows above 0, not {chunksize!r}.")
    table = CsvTable(source, L(text_cols), header, delimiter, quoting, encoding)
    token_files.refuse_to_overwrite(source, target)
    tokenizer = _tokenizer(tok, rules, n_workers)
    markers = tokenizer.pipeline.markers(len(table.indices), fields=mark_fields)
    counter: Counter[str] = Counter()
    with token_files.replacing(target) as output:
        for number, chunk in enumerate(table.chunks(chunksize)):
            missing_rows: list[int] = []
            columns = [check_column(chunk[index], missing_rows) for index in table.indices]
            warn_of_missing([number * chunksize + row for row in missing_rows], str(source))
            corpus, counts = encode_counted(tokenizer, Texts(columns, markers))
            frame = chunk.drop_columns(list(set(map(str, table.indices)))).to_pandas()
            frame.columns = [table.names[int(index)] for index in frame.columns]
            frame["text"] = pandas.Series(map(" ".join, corpus.to_lists()), dtype=object)
            frame["text_length"] = corpus.lengths
            token_files.append_rows(output, frame, number == 0 and header is not None)
            counter.update(counter_of(corpus, counts))
        token_files.save_pickle(target.with_suffix(".pkl"), counter)


def tokenize_folder(
    path: str | Path,
    extensions: Sequence[str] | None = None,
    folders: Sequence[str] | None = None,
    output_dir: str | Path | None = None,
    skip_if_exists: bool = True,
    *,
    output_names: Sequence[str | Path] | None = None,
    n_workers: int | None = None,
    rules: Iterable[Rule] | None = None,
    tok: Any = None,
    encoding: str = "utf8",
) -> Path:
    """Run `tokenize_files` on the text files in `path`. `output_dir` is `PATH_tok` by default.

    The tokens that an earlier call wrote for a file that is now gone are deleted. They stay in an
    `output_dir` of your own that has none of these files' names, since they are another folder's.
    """
    path, is_default = Path(path), output_dir is None
    output_dir = _output_dir(path, output_dir)
    extensions = [".txt"] if extensions is None else extensions
    files = get_files(path, extensions=extensions, recurse=True, folders=folders)
    files = token_files.without_outputs(files, path, output_dir)
    earlier = token_files.listed_names(output_dir)
    options: Any = {"n_workers": n_workers, "rules": rules, "tok": tok, "encoding": encoding}
    tokenize_files(files, path, output_dir, output_names, skip_if_exists=skip_if_exists, **options)
    names = relative_names(files, path)
    if output_names is None and (is_default or not earlier.isdisjoint(names)):
        token_files.delete_orphans(earlier.difference(names), path, output_dir)
    return output_dir


def tokenize_files(
    files: Iterable[str | Path],
    path: str | Path,
    output_dir: str | Path | None,
    output_names: Sequence[str | Path] | None = None,
    *,
    n_workers: int | None = None,
    rules: Iterable[Rule] | None = None,
    tok: Any = None,
    encoding: str = "utf8",
    skip_if_exists: bool = False,
) -> Path:
    """Write each file's tokens, `counter.pkl` and `lengths.pkl` to `output_dir`, as fastai does.

    Returns that folder. The texts are always tokenized again, since they or the tokenizer may have
    changed. With `skip_if_exists`, a file that already holds the right tokens is not rewritten.
    """
    path = Path(path)
    output_dir = _output_dir(path, output_dir)
    sources = [file if isinstance(file, Path) else Path(file) for file in files]
    if not sources:
        cause = "There are no files to tokenize in" if path.is_dir() else "There is no folder"
        raise InputError(f"{cause} {path}.")
    names = relative_names(sources, path)
    targets = token_files.targets_of(sources, output_dir, output_names, names)
    tokenizer = _tokenizer(tok, rules, n_workers)
    contents = (read_text(file, encoding) for file in sources)
    texts = Texts.check([contents], tokenizer.pipeline.markers(1))
    corpus, counts = encode_counted(tokenizer, texts)
    # fastai takes a folder that has the counts for complete, so they go first and come back last.
    (output_dir / core.fn_counter_pkl).unlink(missing_ok=True)
    lengths = dict(zip(names, corpus.lengths.tolist(), strict=True))
    token_files.save_pickle(output_dir / core.fn_lengths_pkl, lengths)
    token_files.write_texts(targets, map(" ".join, corpus.to_lists()), encoding, skip_if_exists)
    token_files.save_pickle(output_dir / core.fn_counter_pkl, counter_of(corpus, counts))
    return output_dir


def _tokenizer(
    tok: Any, rules: Iterable[Rule] | None, n_workers: int | None, post_rules: Any = None
) -> FastTokenizer:
    on_rows = None if post_rules is None else list(L(post_rules).map(_on_each_token))
    tokenizer = build_tokenizer(tok, rules, on_rows)
    if n_workers is not None:
        tokenizer.n_cpus = n_workers
    return tokenizer


def _on_each_token(rule: Any) -> Rule:
    return v2_replace_space if rule is core.replace_space else EachToken(rule)


def _read_by_first_rules(items: Any, rules: Iterable[Rule] | None) -> tuple[Any, Any]:
    """Apply the leading rules that turn items into texts. Returns the texts and the other rules.

    In fastai a rule gets the item itself, so `Path.read_text` as the first rule reads files.
    """
    if rules is None or hasattr(items, "to_pylist"):  # Arrow's cells aren't Python's strings
        return items, rules
    remaining = list(L(rules))
    items = list(items) if isinstance(items, Iterator) else items
    is_column = len(getattr(items, "shape", [0])) == 1 and not isinstance(items, bytes)
    while is_column and remaining and getattr(remaining[0], "__module__", "") != core.__name__:
        if all(isinstance(item, str) or is_missing(item) for item in items):
            break
        items = list(map(remaining.pop(0), items))
    return items, remaining


def _output_dir(path: Path, given: str | Path | None) -> Path:
    return path.parent / f"{path.name}_tok" if given is None else Path(given)
