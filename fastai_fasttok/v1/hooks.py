"""Where fastai 1's factory methods turn to our processor. With any other tokenizer they don't."""

import functools
import inspect
from collections.abc import Callable
from contextvars import ContextVar, copy_context
from itertools import chain
from typing import Any

import numpy as np

from fastai_fasttok.adapters.models import HFModel
from fastai_fasttok.engines.words.splitters import is_hugging_face, is_spacy
from fastai_fasttok.errors import InputError, InputTypeError
from fastai_fasttok.pipeline.progress import progress_bar
from fastai_fasttok.texts import warn_of_missing
from fastai_fasttok.tokenizer import FastTokenizer, as_tokenizer
from fastai_fasttok.v1 import labels, learners, saving
from fastai_fasttok.v1.frames import FrameRows, fill_missing
from fastai_fasttok.v1.processor import FastProcessor, processor_of
from fastai_fasttok.v1.sampling import SortishSampler

from fastai import data_block
from fastai.core import listify
from fastai.text import data, learner, transform
from fastai.torch_core import rank_distrib

Arguments = inspect.BoundArguments
Hook = Callable[[Callable[..., Any], Arguments], Any]

_in_our_from_df = ContextVar("in_our_from_df", default=False)


def install() -> None:
    _wrap(data, "_get_processor", _choose_processor)
    _wrap(data.TextDataBunch, "from_df", _from_df)
    _wrap(data.TextDataBunch, "from_folder", _from_folder)
    _wrap(data.TextList, "from_df", _list_from_df)
    _wrap(data.TextList, "label_const", _label_const)
    _wrap(data.TextList, "label_from_df", _label_from_df)
    _wrap(data_block.CategoryProcessor, "process", _number_classes)
    _wrap(data.LanguageModelPreLoader, "__init__", _measure_rows)
    _wrap(data.LanguageModelPreLoader, "on_epoch_begin", _begin_epoch)
    _wrap(data.TokenizeProcessor, "__init__", _refuse_prose_steps)
    _wrap(transform.Tokenizer, "__init__", _refuse_our_tok_func)
    _wrap(data.TextList, "__init__", _check_processor)
    _wrap(data.TextList, "from_folder", _list_from_folder)
    _wrap(data.OpenFileProcessor, "process", _open_files)
    _wrap(data.TextClasDataBunch, "create", _create_classifier_data)
    _wrap(data.DataBunch, "save", _save)
    _wrap(learner.Learner, "__post_init__", _tell_model_of_data)
    _wrap(learner.RNNLearner, "__init__", _adapt_learner)
    _wrap(learner.LanguageLearner, "predict", _continue_prompt)


def _wrap(owner: Any, name: str, hook: Hook) -> None:
    """Route calls through `hook`, which gets the original and the arguments by name."""
    attribute = inspect.getattr_static(owner, name)
    original = getattr(attribute, "__func__", attribute)
    signature = inspect.signature(original)

    @functools.wraps(original)
    def hooked(*args: Any, **kwargs: Any) -> Any:
        return hook(original, signature.bind(*args, **kwargs))

    setattr(owner, name, classmethod(hooked) if isinstance(attribute, classmethod) else hooked)


def _is_ours(call: Arguments) -> bool:
    """Also takes `tokenizer=FastTokenizer` for an instance, and refuses what fastai would."""
    given = call.arguments.get("tokenizer")
    if given is None or (hasattr(given, "process_all") and not _is_a(given, FastTokenizer)):
        return False
    call.arguments["tokenizer"] = as_tokenizer(given)
    return True


def _is_a(value: Any, kind: type) -> bool:
    """Whether `value` is an instance of `kind`, or the class that the user forgot to call."""
    return issubclass(value if isinstance(value, type) else type(value), kind)


def _refuse_our_tok_func(original: Callable[..., Any], call: Arguments) -> None:
    tok_func = call.arguments.get("tok_func")
    if _is_a(tok_func, FastTokenizer):
        raise InputTypeError("Write tokenizer=FastTokenizer(), with no Tokenizer around it.")
    if is_spacy(tok_func) or is_hugging_face(tok_func):
        written = "nlp.tokenizer" if is_spacy(tok_func) else "tokenizer"
        raise InputTypeError(
            "fastai's own Tokenizer takes only what makes a BaseTokenizer as tok_func. Write "
            f"FastTokenizer(tok_func={written}), after: from fastai_fasttok.v1 import FastTokenizer"
        )
    original(*call.args, **call.kwargs)


def _check_processor(original: Callable[..., Any], call: Arguments) -> None:
    for step in listify(call.kwargs.get("processor")):
        if step is FastProcessor or _is_a(step, FastTokenizer):
            raise InputTypeError("Write processor=FastProcessor(tokenizer=FastTokenizer()).")
    original(*call.args, **call.kwargs)


def _choose_processor(original: Callable[..., Any], call: Arguments) -> Any:
    if not _is_ours(call):
        return original(*call.args, **call.kwargs)
    call.apply_defaults()
    return [FastProcessor(**call.arguments)]


def _refuse_prose_steps(original: Callable[..., Any], call: Arguments) -> None:
    if _is_ours(call):
        pipeline = call.arguments["tokenizer"].pipeline
        if not (pipeline.is_prose and pipeline.markers(1, bos=True).bos):
            raise InputError(
                "TokenizeProcessor would write xxbos into texts whose tokenizer marks them in its "
                "own way. Use processor=FastProcessor(tokenizer=...) from fastai_fasttok.v1."
            )
    original(*call.args, **call.kwargs)


def _from_df(original: Callable[..., Any], call: Arguments) -> Any:
    if not _is_ours(call):
        return original(*call.args, **call.kwargs)
    call.apply_defaults()
    given = call.arguments
    names = [name for name in ("train_df", "valid_df", "test_df") if given[name] is not None]
    missing = {}
    for name in names:
        given[name], rows = fill_missing(given[name], given["text_cols"])
        if rows:
            missing[name] = rows
    for name, rows in list(missing.items())[:1]:
        warn_of_missing(rows, name, sum(map(len, missing.values())))
    with progress_bar(sum(len(given[name]) for name in names)):
        # A context of its own, so that the flag can't outlive the call, however that ends.
        context = copy_context()
        context.run(_in_our_from_df.set, True)
        return context.run(original, *call.args, **call.kwargs)


def _list_from_df(original: Callable[..., Any], call: Arguments) -> Any:
    given = call.arguments
    rows = FrameRows.of(given["df"], given["cols"]) if _in_our_from_df.get() else None
    if rows is None:
        return original(*call.args, **call.kwargs)
    texts = given["cls"]
    return texts(rows, path=given["path"], inner_df=given["df"], processor=given.get("processor"))


def _label_const(original: Callable[..., Any], call: Arguments) -> Any:
    call.apply_defaults()
    texts, const, label_cls = call.args
    if not isinstance(texts.items, FrameRows):
        return original(*call.args, **call.kwargs)
    same = np.full(len(texts.items), const, object)
    return texts._label_from_list(same, label_cls, **call.kwargs)  # noqa: SLF001


def _label_from_df(original: Callable[..., Any], call: Arguments) -> Any:
    call.apply_defaults()
    texts, cols, label_cls = call.args
    is_ours = isinstance(texts.items, FrameRows)
    if not is_ours or (strings := labels.shared_strings(texts.inner_df, cols)) is None:
        return original(*call.args, **call.kwargs)
    return texts._label_from_list(strings, label_cls, **call.kwargs)  # noqa: SLF001


def _number_classes(original: Callable[..., Any], call: Arguments) -> None:
    is_ours = _in_our_from_df.get() and type(call.args[0]) is data_block.CategoryProcessor
    if not (is_ours and labels.number_classes(*call.args)):
        original(*call.args, **call.kwargs)


def _measure_rows(original: Callable[..., Any], call: Arguments) -> None:
    original(*call.args, **call.kwargs)
    loader = call.arguments["self"]
    texts: Any = getattr(loader.dataset, "x", None)
    if not loader.shuffle or (processor := processor_of(texts)) is None:
        return
    # The training set, which is measured next.
    processor.tokenizer.pipeline.warn_of_joined_rows(texts.items)
    if _in_our_from_df.get():
        loader.lengths = np.fromiter(map(len, texts.items), np.int64)


def _list_from_folder(original: Callable[..., Any], call: Arguments) -> Any:
    """fastai drops `vocab=` once it is given a processor."""
    texts = original(*call.args, **call.kwargs)
    if processor_of(texts) is not None:
        texts.vocab = call.arguments.get("vocab")
    return texts


def _from_folder(original: Callable[..., Any], call: Arguments) -> Any:
    if not _is_ours(call):
        return original(*call.args, **call.kwargs)
    with progress_bar(None):
        return original(*call.args, **call.kwargs)


def _open_files(original: Callable[..., Any], call: Arguments) -> None:
    """Ours reads the files itself, and says which one is at fault."""
    if processor_of(call.arguments["ds"]) is None:
        original(*call.args, **call.kwargs)


def _create_classifier_data(original: Callable[..., Any], call: Arguments) -> Any:
    """Every classifier's data passes here, from `load_data` and `load_learner` too."""
    given = call.arguments
    processor = processor_of(getattr(given["train_ds"], "x", None))
    if processor is None:
        return original(*call.args, **call.kwargs)
    if model := processor.tokenizer.pipeline.vocabulary:
        given.setdefault("pad_idx", model.pad_id)
        given.setdefault("pad_first", model.pad_first)
        sets = (given.get(name) for name in ("train_ds", "valid_ds", "test_ds"))
        rows = chain.from_iterable(each.x.items for each in sets if each is not None)
        processor.tokenizer.pipeline.warn_of_long_rows(np.fromiter(map(len, rows), np.int64))
    check = not given.get("no_check")
    given["no_check"] = True
    bunch = original(*call.args, **call.kwargs)
    SortishSampler.take_over(bunch.train_dl.sampler, given["train_ds"].x.items)
    if check:
        bunch.sanity_check()
    return bunch


def _save(original: Callable[..., Any], call: Arguments) -> None:
    call.apply_defaults()
    bunch = call.arguments["self"]
    lists = vars(bunch).get("label_list")
    if lists is None or processor_of(lists.train.x) is None or rank_distrib():
        original(*call.args, **call.kwargs)
    else:
        saving.save(lists, bunch.path, call.arguments["file"])


def _begin_epoch(original: Callable[..., Any], call: Arguments) -> None:
    """Find where each line of the batch starts by bisection. fastai walks through every row."""
    loader = call.arguments["self"]
    texts: Any = getattr(loader.dataset, "x", None)
    if processor_of(texts) is None or not len(loader) or not loader.totalToks:
        original(*call.args, **call.kwargs)
        return
    lengths = loader.lengths
    # fastai orders the rows. Told that the first holds every token, it walks no further.
    loader.lengths = np.broadcast_to(loader.totalToks, len(texts.items))
    try:
        original(*call.args, **call.kwargs)
    finally:
        loader.lengths = lengths
    lengths = np.asarray(lengths)[loader.idx.idx[:: -1 if loader.backwards else 1]]
    ends = np.cumsum(lengths)
    starts = (loader.totalToks / loader.bs * np.arange(loader.bs)).astype(np.int64)
    rows = np.searchsorted(ends, starts, "right")
    remaining = ends[rows] - starts
    loader.ro[:], loader.ri[:] = rows, remaining if loader.backwards else lengths[rows] - remaining


def _tell_model_of_data(original: Callable[..., Any], call: Arguments) -> None:
    original(*call.args, **call.kwargs)
    learn = call.arguments["self"]
    if isinstance(learn.model, HFModel):
        learn.model.reads_streams = isinstance(learn.data, data.TextLMDataBunch)


def _adapt_learner(original: Callable[..., Any], call: Arguments) -> None:
    original(*call.args, **call.kwargs)
    learners.adapt(call.arguments["self"])


def _continue_prompt(original: Callable[..., Any], call: Arguments) -> Any:
    with learners.continuing_a_prompt(call.arguments["self"]):
        return original(*call.args, **call.kwargs)
