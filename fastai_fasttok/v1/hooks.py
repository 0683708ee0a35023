"""Every fastai 1 function that this package hooks into, apart from the repairs.

With a tokenizer other than a `FastTokenizer` and a model other than an `HFModel`, fastai's results
stay the same. A hook without `when=` decides for itself whether it applies.
"""

from fastai_fasttok.v1 import exports, factories, labels, lazy, learners, loaders, saving, steps
from fastai_fasttok.v1.factories import is_fast_list, passes_fast_tokenizer
from fastai_fasttok.v1.wrapping import wrap

from fastai.basic_data import DataBunch, DeviceDataLoader
from fastai.data_block import ItemList, LabelList
from fastai.text import data
from fastai.text.data import LanguageModelPreLoader, TextClasDataBunch, TextDataBunch, TextList
from fastai.text.transform import Tokenizer


def install() -> None:
    # Given a FastTokenizer, the factory methods use a FastProcessor and show one progress bar.
    wrap(data, "_get_processor", instead=factories.choose_processor, when=passes_fast_tokenizer)
    wrap(TextDataBunch, "from_df", instead=factories.from_df, when=passes_fast_tokenizer)
    wrap(TextDataBunch, "from_folder", instead=factories.from_folder, when=passes_fast_tokenizer)
    wrap(TextList, "from_folder", after=factories.keep_vocab)

    # A tokenizer that is passed to the wrong argument gets an error that says what to write.
    wrap(Tokenizer, "__init__", before=factories.check_tok_func)
    wrap(TextList, "__init__", before=factories.check_processor, instead=factories.init_list)
    wrap(data.TokenizeProcessor, "__init__", before=factories.check_bos, when=passes_fast_tokenizer)

    # Texts and labels stay in flat arrays, so that no step makes a Python object for each row.
    ItemList.items = lazy.ITEMS
    wrap(TextList, "from_df", instead=factories.list_from_df)
    wrap(TextList, "split_by_idx", instead=factories.split_by_idx, when=is_fast_list)
    wrap(TextList, "split_by_idxs", instead=factories.split_by_idxs)
    wrap(TextList, "label_const", instead=labels.label_const, when=is_fast_list)
    wrap(TextList, "label_from_df", instead=labels.label_from_df, when=is_fast_list)
    wrap(LabelList, "process", instead=labels.process)
    wrap(DataBunch, "save", instead=saving.save, when=saving.can_pack)

    # With a FastTokenizer, fastai's processors handle a whole list at once.
    wrap(data.OpenFileProcessor, "process", instead=factories.open_files)
    wrap(data.TokenizeProcessor, "process", instead=steps.tokenize_list)
    wrap(data.NumericalizeProcessor, "process", instead=steps.numericalize_list)

    # Loaders take the rows' lengths from arrays, and pad with a pretrained model's pad id.
    wrap(TextClasDataBunch, "create", instead=loaders.create, when=loaders.has_fast_train_set)
    wrap(LanguageModelPreLoader, "__init__", after=loaders.warn_of_joined_rows)
    wrap(LanguageModelPreLoader, "__len__", before=loaders.measure_rows)
    wrap(LanguageModelPreLoader, "on_epoch_begin", instead=loaders.bisect, when=loaders.can_bisect)
    wrap(DeviceDataLoader, "__iter__", instead=exports.iterate, when=exports.can_pad_directly)

    learners.install()
