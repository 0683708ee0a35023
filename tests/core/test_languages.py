"""A language's rules are the installed spaCy's, whether read from it or from the cache folder."""

import copy
import json
import os
import pkgutil
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import spacy

from fastai_fasttok import FastTokenizer

TEXT = "a well-known one isn't"
USUAL = ["a", "well", "-", "known", "one", "is", "n't"]
WITHOUT_INFIXES = ["a", "well-known", "one", "is", "n't"]
PROGRAM = f"""
import json, sys
from fastai_fasttok import FastTokenizer
started = []
sys.addaudithook(lambda event, _: event == "subprocess.Popen" and started.append(event))
tokens = FastTokenizer(lang=sys.argv[1]).process_text({TEXT!r})
source = "spaCy" if "spacy" in sys.modules else "child" if started else "cache"
assert source == "spaCy" or "torch" not in sys.modules
print(json.dumps([tokens, source]))
"""
needs_links = pytest.mark.skipif(sys.platform == "win32", reason="it makes symbolic links")


@pytest.fixture
def fresh_process(tmp_path):
    """Gives a new process's tokens of TEXT, and where it got the rules."""

    def run(before="", lang="en", packages=()):
        paths = [*map(str, packages), *filter(None, sys.path)]
        settings = {"PYTHONPATH": os.pathsep.join(paths), "PYTHONDONTWRITEBYTECODE": "1"}
        for name in ("HOME", "XDG_CACHE_HOME", "WIN_PD_OVERRIDE_LOCAL_APPDATA"):
            settings[name] = str(tmp_path / "home")
        command = [sys.executable, "-c", before + PROGRAM, lang]
        output = subprocess.check_output(command, env=os.environ | settings)
        return tuple(json.loads(output.splitlines()[-1]))

    return run


def test_only_the_first_process_reads_spacy_unless_the_cache_is_damaged(fresh_process, tmp_path):
    assert fresh_process() == (USUAL, "child")
    assert fresh_process() == (USUAL, "cache")
    [file] = tmp_path.rglob("*.zlib")
    whole = file.read_bytes()
    for damaged in (whole[:5000], whole[:5000] + bytes([whole[5000] ^ 1]) + whole[5001:]):
        file.write_bytes(damaged)
        assert fresh_process() == (USUAL, "child")
        assert file.read_bytes() == whole
    assert fresh_process(lang="de") == (TEXT.split(), "child")


def test_a_cache_folder_that_cannot_be_made_changes_nothing(fresh_process, tmp_path):
    (tmp_path / "home").write_text("a file, so nothing can be made inside")
    assert fresh_process() == (USUAL, "child")


def test_a_changed_spacy_is_followed_and_never_stored(fresh_process):
    change = "from spacy.lang.en import English; English.Defaults.infixes = []"
    assert fresh_process(change) == (WITHOUT_INFIXES, "spaCy")
    assert fresh_process() == (USUAL, "child")
    assert fresh_process(change) == (WITHOUT_INFIXES, "spaCy")


@pytest.mark.parametrize("edited", ["at once", "later"])
def test_defaults_are_followed_if_spacy_is_imported_after_the_tokenizer_is_made(edited):
    program = f"""
import sys
from fastai_fasttok import FastTokenizer
tokenizer = FastTokenizer()
assert tokenizer.process_text({TEXT!r}) == {USUAL}
from spacy.lang.en import English
if sys.argv[1] == "later":
    assert tokenizer.process_text({TEXT!r}) == {USUAL}
English.Defaults.infixes = []
assert tokenizer.process_text({TEXT!r}) == {WITHOUT_INFIXES}
"""
    subprocess.run([sys.executable, "-c", program, edited], check=True)


@pytest.mark.parametrize(
    "edit",
    [
        lambda defaults: defaults.infixes.clear(),
        lambda defaults: setattr(defaults, "suffixes", [*defaults.suffixes, "ne"]),
        lambda defaults: defaults.tokenizer_exceptions.pop("isn't"),
        lambda defaults: setattr(defaults, "token_match", re.compile(r"\w+-\w+").match),
    ],
)
def test_an_edit_to_defaults_before_a_call_is_followed_as_in_stock(edit, monkeypatch):
    defaults = spacy.blank("en").Defaults
    monkeypatch.setattr(defaults, "infixes", list(defaults.infixes))
    for name in ("suffixes", "tokenizer_exceptions", "token_match"):
        monkeypatch.setattr(defaults, name, copy.copy(getattr(defaults, name)))
    v1, v2 = FastTokenizer(), FastTokenizer(fastai=2)
    assert v1.process_text(TEXT) == USUAL
    edit(defaults)
    assert v1.process_text(TEXT) == [token.text for token in spacy.blank("en")(TEXT)] != USUAL
    # fastai 2 makes its spaCy tokenizer only once.
    assert v2.process_text(TEXT) == ["xxbos", *USUAL]
    monkeypatch.undo()
    assert v1.process_text(TEXT) == USUAL


def test_a_language_with_its_own_segmenter_runs_in_spacy(fresh_process):
    if spacy.__version__.startswith("2."):
        pytest.importorskip("jieba")
    wanted = FastTokenizer(spacy.blank("zh")).process_text(TEXT)
    assert fresh_process(lang="zh") == (wanted, "spaCy")


@needs_links
def test_two_installed_spacys_share_a_cache_folder_and_one_is_edited(fresh_process, tmp_path):
    other = tmp_path / "other"
    shutil.copytree(Path(spacy.__file__).parent, other / "spacy", copy_function=os.symlink)
    assert fresh_process() == (USUAL, "child")
    assert fresh_process(packages=[other]) == (USUAL, "child")
    english = other / "spacy/lang/en/__init__.py"
    source = english.read_text("utf-8")
    english.unlink()
    english.write_text(source + "\nEnglish.Defaults.infixes = []\n", "utf-8")
    assert fresh_process(packages=[other]) == (WITHOUT_INFIXES, "child")
    assert fresh_process() == (USUAL, "cache")


def test_a_plug_in_that_replaces_a_language_is_followed_and_never_stored(fresh_process, tmp_path):
    (tmp_path / "plain-1.dist-info").mkdir()
    (tmp_path / "plain-1.dist-info/METADATA").write_text("Name: plain\nVersion: 1\n")
    (tmp_path / "plain-1.dist-info/entry_points.txt").write_text(
        "[spacy_languages]\nen = plain:English\n"
    )
    (tmp_path / "plain.py").write_text(
        "print('Hello', end='')\nfrom spacy.lang.en import English\nEnglish.Defaults.infixes = []\n"
    )
    assert fresh_process() == (USUAL, "child")
    assert fresh_process(packages=[tmp_path]) == (WITHOUT_INFIXES, "child")
    assert fresh_process() == (USUAL, "cache")


def test_a_language_that_changes_its_own_tokenizer():
    from spacy.lang.en import English

    class Changed(English):
        lang = "changed"

        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)
            self.tokenizer.infix_finditer = None

    spacy.util.set_lang_class("changed", Changed)
    assert FastTokenizer(lang="changed").process_text(TEXT) == WITHOUT_INFIXES


@pytest.mark.skipif(spacy.__version__.startswith("2."), reason="its real tokenizer is read")
def test_every_languages_rules_are_those_of_its_real_tokenizer():
    codes = {module.name for module in pkgutil.iter_modules(spacy.lang.__path__) if module.ispkg}
    codes -= {"ja", "ko", "th", "vi", "zh"}  # These have segmenters of their own.
    assert len(codes) > 50
    for code in sorted(codes):
        given = FastTokenizer(spacy.blank(code), code)
        assert FastTokenizer(lang=code).encode([]).recipe == given.encode([]).recipe, code
