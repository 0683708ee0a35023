"""The manual's links, tables, figures and generated pages are right."""

import re

import pytest

from benchmarks import publish
from tests.docs import api_page
from tests.docs.run_page import BLOCK
from tests.shared import ROOT

README = ROOT / "README.md"
MANUAL = sorted(ROOT.glob("docs/**/*.md"))
every_page = pytest.mark.parametrize(
    "page",
    [README, ROOT / "CHANGELOG.md", *MANUAL],
    ids=lambda page: page.relative_to(ROOT).as_posix(),
)


def prose(page):
    return BLOCK.sub("", page.read_text("utf-8"))


def anchors(page):
    return [api_page.anchor(heading) for heading in re.findall(r"(?m)^#+ (.*)", prose(page))]


def links(page):
    """The file and the anchor of each link within the project."""
    for target in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
        file, _, anchor = target.partition("#")
        yield (page.parent / file).resolve() if file else page, anchor


@every_page
def test_every_link_leads_to_a_file_and_a_heading(page):
    for file, anchor in links(page):
        assert file.exists()
        # GitHub and MkDocs number repeated headings differently.
        assert not anchor or anchors(file).count(anchor) == 1, f"{file.name}#{anchor}"


def test_the_index_links_to_every_page():
    index = ROOT / "docs" / "index.md"
    assert set(MANUAL) <= {index, *(file for file, _ in links(index))}


@every_page
def test_every_table_renders_on_github(page):
    for before, table, after in re.findall(r"(?m)^(.*)\n((?:\|.*\n)+)(.*)", prose(page)):
        assert (before, after) == ("", "")
        rows = table.splitlines()
        assert re.fullmatch(r"(\| --- )+\|", rows[1])
        # On GitHub, a bar ends a cell even inside backticks.
        assert len({len(re.findall(r"(?<!\\)\|", row)) for row in rows}) == 1, table


def test_the_api_page_is_current():
    assert api_page.PAGE.read_text("utf-8") == api_page.page(), "Run `make api`."


@pytest.mark.parametrize("module", api_page.MODULES)
def test_the_api_page_has_every_exported_name(module):
    section = prose(api_page.PAGE).split(f"\n## `{module}`\n")[1].split("\n## ")[0]
    names = re.findall(r"(?m)^(?:### )?`(?:v\d\.)?(\w+)`(?:$| can be imported)", section)
    assert set(names) - set(api_page.RESULTS) == set(api_page.exported(module))


def test_the_published_tables_are_the_stored_results():
    assert publish.PAGE.read_text("utf-8") == publish.with_tables(publish.PAGE)


def test_the_readmes_figures_are_the_stored_results():
    def result(table, column, *cells):
        """The `column` of the first row that has all of `cells`."""
        return next(row for row in publish.stored(table) if set(cells) <= {*row.values()})[column]

    tokie, gigatoken = "tokie, encode_batch_flat", "gigatoken, encode_batch"
    phrases = [
        f"`TextLMDataBunch.from_df` takes {result('v1', 'ours, s'):.1f} s"
        f" instead of {result('v1', 'stock, s'):.0f} s",
        f"first batch is ready in {result('two-million', 'to the first batch, s'):.1f} s",
        f"`TextDataLoaders.from_df` takes {result('v2', 'ours'):.1f} s"
        f" instead of {result('v2', 'stock'):.0f} s",
        f"{result('huggingface', 'times ours', 'BERT', tokie):.1f} times as fast as tokie for BERT",
        f"{result('huggingface', 'times ours', 'XLM-R', tokie):.1f} times as fast as tokie for XLM",
        f"{result('huggingface', 'times ours', 'GPT-2', gigatoken):.1f} times as fast as gigatoken",
        f"{result('words', 'of which construction', publish.OURS):.2f} s with fastai's rules",
        f"{result('huggingface', 'of which construction', 'XLM-R'):.1f} s from XLM-R's",
        f"the {result('small-calls', 'ms', 'the next process') / 1000:.1f} s that the first",
    ]
    readme = " ".join(prose(README).split())
    assert [phrase for phrase in phrases if phrase not in readme] == []


def test_the_layout_table_has_every_part_of_the_package():
    section = prose(ROOT / "docs" / "development.md").split("## Layout")[1].split("\n## ")[0]
    listed = re.findall(r"`([^`]+)`", " ".join(re.findall(r"(?m)^\| (`.*?) \|", section)))
    package = ROOT / "fastai_fasttok"
    folders = [f"{file.parent.name}/" for file in package.glob("*/__init__.py")]
    assert sorted(listed) == sorted(folders + [file.name for file in package.glob("*[!_].py")])
