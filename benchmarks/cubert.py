"""CuBERT's tokens for the standard library's source, against `tokenize` doing its lexing alone.

Run as `python -m benchmarks.cubert`, on Python 3.11: later versions have another `tokenize`.
"""

import argparse
import collections
import io
import platform
import sysconfig
import tempfile
import tokenize
from pathlib import Path

from benchmarks.harness import in_fresh_process, measure, report
from fastai_fasttok import FastTokenizer

# Some tests are invalid on purpose, and installed packages differ from machine to machine.
LEFT_OUT = {"site-packages", "dist-packages", "test", "tests", "idle_test"}
SUBWORDS = 50_000


def read_sources(rows):
    root = Path(sysconfig.get_path("stdlib"))
    paths = [
        p for p in sorted(root.rglob("*.py")) if LEFT_OUT.isdisjoint(p.relative_to(root).parts)
    ]
    step = max(len(paths) // rows, 1) if rows else 1
    return [path.read_bytes().decode() for path in paths[::step][:rows]]


def write_vocabulary(path, sources):
    """Write a realistically large vocabulary: frequent pieces, their prefixes and characters."""
    corpus = FastTokenizer.from_cubert().encode(sources)
    counts = collections.Counter()
    for piece, count in zip(corpus.itos, corpus.counts().tolist(), strict=True):
        escaped = piece.replace("\\", "\\\\").replace("_", "\\u")
        counts.update(dict.fromkeys([escaped + "_", escaped[:3], escaped[:6]], count))
    subwords = dict(counts.most_common(SUBWORDS))
    entries = ["<pad>_", *subwords, *sorted(set("".join(subwords) + ";0123456789"))]
    path.write_bytes("".join(f"'{entry}'\n" for entry in entries).encode())


def time_tokenize(rows):
    sources = read_sources(rows)

    def work():
        for source in sources:
            collections.deque(tokenize.generate_tokens(io.StringIO(source).readline), maxlen=0)

    return measure(work)[1]


def time_ours(rows, method, vocab, n_cpus):
    sources = read_sources(rows)
    return measure(lambda: getattr(FastTokenizer.from_cubert(vocab, n_cpus), method)(sources))[1]


def speed(rows, repeat):
    sources = read_sources(rows)
    megabytes = sum(len(source.encode()) for source in sources) / 1e6
    baseline = in_fresh_process(time_tokenize, rows, cores=1, repeat=repeat)["seconds"]
    timings = [(f"tokenize of Python {platform.python_version()}, lexing alone", 1, baseline)]
    with tempfile.TemporaryDirectory() as folder:
        vocab = Path(folder) / "vocabulary.txt"
        write_vocabulary(vocab, sources)
        for work, method, path, cores in [
            ("process_all", "process_all", None, 1),
            ("encode", "encode", None, 1),
            ("encode, with a vocabulary", "encode", str(vocab), 1),
            ("encode", "encode", None, 2),
        ]:
            run = in_fresh_process(time_ours, rows, method, path, cores, cores=cores, repeat=repeat)
            timings.append((work, cores, run["seconds"]))
    return [
        {
            "work": work,
            "cores": cores,
            "files": len(sources),
            "MB": megabytes,
            "seconds": seconds,
            "MB/s": megabytes / seconds,
            "times tokenize": baseline / seconds,
        }
        for work, cores, seconds in timings
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, help="a quick run on this many files")
    rows = parser.parse_args().rows
    repeat = 1 if rows else 3
    report("cubert", speed(rows, repeat))


if __name__ == "__main__":
    main()
