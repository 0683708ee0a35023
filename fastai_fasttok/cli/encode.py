"""`fasttok encode`."""

import argparse
import contextlib
import time
from collections.abc import Iterator

import joblib

from fastai_fasttok.checks import installed_fastai
from fastai_fasttok.cli.inputs import add_input, positive, reading_options
from fastai_fasttok.core.tokenizer import FastTokenizer
from fastai_fasttok.engines import rules
from fastai_fasttok.errors import InputError, WorkerError

SUMMARY = "tokenize files of any size into a stored corpus"
USAGE = "%(prog)s INPUT... --text COLUMN -o DIR [options]"
DESCRIPTION = """\
Tokenize files of any size into a stored corpus, which TokenizedCorpus.load(DIR)
opens. After a failure, run the same command again to resume.

examples:
  fasttok encode reviews.csv --text review --keep stars -o tokens
  fasttok encode imdb/train --fastai 2 -o tokens
  fasttok encode part-*.parquet --hf bert-base-uncased --max-length 512 -o tokens
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input(parser)
    add = parser.add_argument
    add("-o", "--output", required=True, metavar="DIR", help="a new folder, or a corpus to replace")
    add(
        "--keep",
        action="append",
        metavar="COLUMN",
        help="a column to store with the rows; repeat it for several (default for text files: "
        "label, which is the name of the file's folder, and path)",
    )

    add = parser.add_argument_group("fastai's tokenizer (the default)").add_argument
    add(
        "--fastai",
        type=int,
        choices=(1, 2),
        help="the version of fastai (default: the installed one, or 1)",
    )
    add("--lang", help="a spaCy language code (default: en)")
    add("--special-case", action="append", metavar="WORD", help="an extra special case for spaCy")
    add("--protect", action="append", metavar="STRING", help="keep STRING as one unchanged token")
    add("--no-bos", action="store_true", help="don't start rows with xxbos (fastai 1 only)")
    add("--eos", action="store_true", help="end rows with xxeos, or with a model's end token")
    add(
        "--mark-fields",
        action=argparse.BooleanOptionalAction,
        help="put xxfld N before each text column (default: only for fastai 2 with several)",
    )

    add = parser.add_argument_group("other tokenizers").add_argument
    add("--hf", metavar="SOURCE", help="a Hugging Face hub name, folder or tokenizer.json")
    add("--max-length", type=positive, metavar="N", help="with --hf, truncate rows to N ids")
    add("--cubert", action="store_true", help="CuBERT's tokenizer for Python source")
    add("--cubert-vocab", metavar="FILE", help="CuBERT's tokenizer with this subword vocabulary")

    add = parser.add_argument_group("where to run").add_argument
    add("--n-cpus", type=positive, metavar="N", help="the number of cores to use (default: all)")
    add(
        "--scheduler",
        metavar="ADDRESS",
        help="a Dask scheduler to run on; its workers must see INPUT and DIR at the same paths",
    )


def run(arguments: argparse.Namespace) -> int:
    from fastai_fasttok.files.streaming import encode_files

    start = time.perf_counter()
    cubert = arguments.cubert or arguments.cubert_vocab is not None
    reading = reading_options(arguments, ".py" if cubert else ".txt")
    tokenizer = _tokenizer(arguments, cubert)
    with _cluster(arguments.scheduler):
        corpus = encode_files(
            arguments.inputs,
            arguments.output,
            tokenizer,
            text=arguments.text or "text",
            keep=arguments.keep,
            include_bos=False if arguments.no_bos else None,
            include_eos=arguments.eos,
            mark_fields=arguments.mark_fields,
            **reading,
        )
    counts = corpus.counts()
    print(
        f"Stored {len(corpus):,} rows and {counts.sum():,} tokens "
        f"({(counts > 0).sum():,} distinct) in {time.perf_counter() - start:.1f} s."
    )
    return 0


def _tokenizer(arguments: argparse.Namespace, cubert: bool) -> FastTokenizer:
    for_words = "fastai", "lang", "special_case", "protect", "no_bos", "mark_fields"
    chosen = [f"--{name.replace('_', '-')}" for name in for_words if getattr(arguments, name)][:1]
    chosen += ["--hf"] * (arguments.hf is not None) + ["--cubert"] * cubert
    if len(chosen) > 1:
        raise InputError(f"{' and '.join(chosen)} belong to different tokenizers. Choose one.")
    if arguments.max_length and arguments.hf is None:
        raise InputError("--max-length needs --hf.")
    if arguments.hf is not None:
        return FastTokenizer.from_hf(arguments.hf, arguments.max_length, n_cpus=arguments.n_cpus)
    if cubert:
        return FastTokenizer.from_cubert(arguments.cubert_vocab, arguments.n_cpus)
    fastai = arguments.fastai or installed_fastai() or 1
    return FastTokenizer(
        fastai=fastai,
        lang=arguments.lang or "en",
        special_cases=[*rules.defaults(fastai, "special_cases"), *(arguments.special_case or ())],
        protect=arguments.protect,
        n_cpus=arguments.n_cpus,
    )


@contextlib.contextmanager
def _cluster(address: str | None) -> Iterator[None]:
    if address is None:
        yield
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError('--scheduler needs Dask. Run: pip install "dask[distributed]"') from None
    try:
        client = Client(address)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address} ({error}). Start `dask scheduler` and pass "
            "the address that it prints, or leave --scheduler out to work on this machine."
        ) from None
    with client, joblib.parallel_config(backend="dask"):
        try:
            yield
        except Exception as error:
            # What Dask raises depends on the moment at which it lost its scheduler.
            if client.status == "running":
                raise
            raise WorkerError(
                f"The Dask scheduler at {address} stopped answering. Restart it, then run the "
                "same command again to resume from the finished blocks."
            ) from error
