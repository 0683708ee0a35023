"""Every fastai 1 function on the data side that this package hooks into, apart from the repairs.

With fastai's own `Tokenizer`, the results stay the same. A hook without `when=` decides for itself
whether it applies.
"""

from fastai_fasttok.v1 import (
    checks,
    factories,
    labels,
    lazy,
    learners,
    lists,
    loaders,
    sampling,
    steps,
    streams,
    subwords,
)
from fastai_fasttok.v1.checks import passes_fast_tokenizer
from fastai_fasttok.v1.processor import is_fast
from fastai_fasttok.v1.wrapping import Call, wrap, wrap_per_row

from fastai import basic_data
from fastai.basic_data import DataBunch, DeviceDataLoader
from fastai.data_block import ItemList, ItemLists, LabelLists
from fastai.text import data
from fastai.text.data import LanguageModelPreLoader, TextClasDataBunch, TextDataBunch, TextList
from fastai.text.transform import Tokenizer


def install() -> None:
    # Given a FastTokenizer, the factory methods use a FastProcessor and show one progress bar.
    wrap(data, "_get_processor", instead=factories.choose_processor, when=passes_fast_tokenizer)
    wrap(TextDataBunch, "from_df", instead=factories.from_df, when=passes_fast_tokenizer)
    wrap(TextDataBunch, "from_folder", instead=factories.from_folder, when=passes_fast_tokenizer)
    wrap(ItemList, "from_df", instead=factories.list_from_df, when=_makes_texts)
    wrap(TextList, "from_folder", after=factories.keep_vocab)

    # With any tokenizer, files of texts are read without guessing, and errors name the file.
    wrap(TextDataBunch, "from_csv", instead=factories.from_csv)
    wrap(ItemList, "from_csv", instead=factories.list_from_csv, when=_makes_texts)
    wrap(data, "open_text", instead=factories.open_text)

    # A tokenizer that is passed to the wrong argument gets an error that says what to write.
    wrap(Tokenizer, "__init__", before=checks.check_tok_func)
    wrap(TextList, "__init__", before=checks.check_processor)
    wrap(data.TokenizeProcessor, "__init__", before=checks.check_bos, when=passes_fast_tokenizer)

    # Texts and ids stay in flat arrays, so that no step makes a Python object for each row.
    ItemList.items = lazy.ITEMS
    wrap_per_row(ItemList, "__len__", lists.length)
    wrap_per_row(ItemList, "get", lists.get)
    wrap_per_row(ItemList, "__getitem__", lists.select)
    wrap(ItemLists, "__init__", instead=lists.pair)
    wrap(ItemList, "split_by_idx", instead=lists.split_by_idx, when=_is_fast_list)
    wrap(DataBunch, "sanity_check", instead=loaders.sanity_check)
    wrap(basic_data, "try_save", instead=lists.save)

    # Labels are made and checked without a Python call for each row.
    ItemLists.label_from_df = labels.label_from_df
    wrap(ItemList, "label_const", instead=labels.label_const, when=_is_fast_list)
    wrap(LabelLists, "process", instead=labels.process)

    # With a FastTokenizer or SentencePiece, fastai's processors handle a whole list at once.
    wrap(ItemList, "process", instead=steps.process_list)
    wrap(data.SPProcessor, "process", instead=subwords.process)
    wrap(data.SPProcessor, "process_one", instead=subwords.process_one)

    # Loaders take the rows' lengths from arrays, and pad with a pretrained model's pad id.
    wrap(TextClasDataBunch, "create", instead=loaders.create, when=loaders.has_fast_train_set)
    wrap(data.SortishSampler, "__iter__", instead=sampling.sortish_order)
    wrap(DeviceDataLoader, "__iter__", instead=loaders.iterate, when=loaders.can_pad_directly)
    wrap(LanguageModelPreLoader, "__len__", before=streams.measure_rows)
    wrap(LanguageModelPreLoader, "on_epoch_begin", instead=streams.find_starts)
    wrap_per_row(LanguageModelPreLoader, "__getitem__", streams.next_line)

    learners.install()


def _makes_texts(call: Call) -> bool:
    return issubclass(call.arguments["cls"], TextList)


def _is_fast_list(call: Call) -> bool:
    return is_fast(call.instance)
