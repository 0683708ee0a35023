"""The manual's examples, the notebooks and the scripts all run."""

import os
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from nbclient import NotebookClient

from benchmarks import harness
from tests import samples
from tests.docs.run_page import BLOCK
from tests.shared import ROOT

README = ROOT / "README.md"
MANUAL = sorted(ROOT.glob("docs/**/*.md"))
# The code blocks of api.md are signatures and help texts.
PAGES = [README, *(page for page in MANUAL if page.name != "api.md")]


@pytest.fixture
def use_fastai_for(monkeypatch):
    def choose(path):
        overlay = Path(sys.prefix, "overlays", "v2" if re.search("v2|bert", path.name) else "v1")
        monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(ROOT), str(overlay)]))

    return choose


def run(*arguments, cwd):
    return subprocess.run([sys.executable, *arguments], cwd=cwd, capture_output=True, text=True)


@pytest.mark.parametrize(
    "page", [p for p in MANUAL if "```python" in p.read_text()], ids=lambda p: p.name
)
def test_page(page, tmp_path, use_fastai_for):
    use_fastai_for(page)
    result = run(ROOT / "tests/docs/run_page.py", page, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    for language, output in BLOCK.findall(page.read_text()):
        assert language != "text" or output in result.stdout


@pytest.mark.parametrize(("version", "other"), [("v1", "v2"), ("v2", "v1")])
def test_the_readme_with_each_fastai(version, other, tmp_path, use_fastai_for):
    use_fastai_for(Path(version))
    result = run(ROOT / "tests/docs/run_page.py", README, f"fastai_fasttok.{other}", cwd=tmp_path)
    assert result.returncode == 0, result.stderr


def test_no_example_escapes_the_runner():
    for page in PAGES:
        for language, code in BLOCK.findall(page.read_text()):
            # tests/platforms resolves what is to be installed.
            start = "pip install " if language == "sh" else r"\$ (fasttok|make) "
            if language not in ("python", "text"):
                assert all(re.match(start, line) for line in code.splitlines()), page


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.ipynb")), ids=lambda path: path.name)
def test_notebook(path, tmp_path, use_fastai_for):
    use_fastai_for(path)
    notebook = nbformat.read(path, 4)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [
        output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", [])
    ]
    assert any("<strong>FastTokenizer" in output.get("text/html", "") for output in outputs)


def test_the_demo(tmp_path, use_fastai_for):
    demo = ROOT / "examples/demo.py"
    use_fastai_for(demo)
    samples.table().to_csv(tmp_path / "my texts.csv")
    for arguments in (["--megabytes", "0.2"], ["my texts.csv", "--text", "title"]):
        result = run(demo, *arguments, cwd=tmp_path)
        assert result.returncode == 0, result.stderr
        assert "same ids in every row: True" in result.stdout


@pytest.mark.parametrize("name", ["demo.py", "accuracy.py"])
def test_the_scripts_never_take_labels_for_texts(name, tmp_path, use_fastai_for):
    use_fastai_for(script := ROOT / "examples" / name)
    (tmp_path / "a.csv").write_text("text,label\n" + "Fine, really,pos\n" * 30)
    result = run(script, "a.csv", cwd=tmp_path)
    assert result.returncode == 1
    assert re.search("line 2: this row has 3 field", result.stderr)


def test_the_accuracy_example(tmp_path, use_fastai_for):
    script = ROOT / "examples/accuracy.py"
    use_fastai_for(script)
    samples.table().to_csv(tmp_path / "texts.csv")
    result = run(script, "texts.csv", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    rows = [line.split() for line in result.stdout.splitlines()[1:]]
    assert len(rows) == 4
    assert all(0 < float(row[-3]) <= float(row[-4]) <= float(row[-2]) <= 100 for row in rows)


def test_the_benchmarks_and_the_comparison_take_any_table(tmp_path, use_fastai_for):
    table = pd.concat([samples.table()] * 10).rename(columns={"text": "review"})
    table.to_json(tmp_path / "my reviews.jsonl", orient="records", lines=True)
    data = "--data", "my reviews.jsonl", "--text", "review"
    use_fastai_for(ROOT / "v1")
    published = (harness.RESULTS / "v1.json").read_text()
    result = run("-m", "benchmarks", "v1", *data, cwd=tmp_path)
    assert "| TextLMDataBunch |" in result.stdout, result.stderr
    assert (harness.RESULTS / "v1.json").read_text() == published
    result = run("-m", "benchmarks.equality", "1", *data, cwd=tmp_path)
    assert f"{len(table):,} rows, 0 differences" in result.stdout, result.stderr


def test_a_corpus_like_comments_is_built_from_its_source(tmp_path, use_fastai_for):
    (tmp_path / "data").mkdir()
    files = {
        "cats": [("Ask /u/some_one,\nor a@b.org, on (212) 555-1234", False), ("", False)],
        "dogs": [("twice", False), ("twice", False), ("adult", True), ("long " * 200, False)],
    }
    for name, rows in files.items():
        table = pd.DataFrame(rows, columns=["selftext", "over_18"]).assign(title="A title")
        table.to_csv(tmp_path / "data" / f"{name}.csv", index=False)
    use_fastai_for(tmp_path)
    result = run("-m", "benchmarks.make_comments", ".", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert sorted(pd.read_json(tmp_path / "comments.jsonl.gz", lines=True).values.tolist()) == [
        ["Ask /u/user,\nor name@example.com, on 555-555-0100", "cats"],
        ["twice", "dogs"],
    ]
