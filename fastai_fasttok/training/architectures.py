"""What `HFModel` needs to know about a transformers model, found without importing transformers."""

import inspect
import re
from typing import Any, NoReturn

import torch

from fastai_fasttok.errors import InputError
from fastai_fasttok.recipe import name_of

# Model types whose logits are not changed by masked padding on the right. Each is tested. Others
# may read the last position (XLNet), or mix positions outside attention (FNet, ConvBERT).
IGNORE_MASKED_PADDING = frozenset(
    """albert bart bert bloom camembert deberta deberta-v2 distilbert electra falcon gemma gemma2
    gpt2 gpt_neo gpt_neox gptj llama longformer mbart mistral modernbert mpnet mt5 olmo2 opt phi
    phi3 qwen2 qwen3 roberta t5 xlm-roberta""".split()  # noqa: SIM905
)
# In these, the width of a batch chooses the kind of attention, which a short trial wouldn't show.
_DEPEND_ON_WIDTH = ("big_bird", "bigbird_pegasus", "longt5", "mra", "reformer")
_POSITION_TABLE = re.compile(r"(position_embeddings|wpe|embed_positions|pos_encoding)(\.weight)?$")
# These encoder-decoders build the decoder's input from `input_ids`, so they act as masked models.
_DENOISERS = ("bart", "bigbird_pegasus", "fsmt", "led", "mbart", "mvp", "plbart")


def transformer_in(model: Any) -> Any:
    """The outermost transformers model in `model`, which may be a wrapper. None if it has none."""
    found = (each for each in model.modules() if hasattr(type(each), "base_model_prefix"))
    return next(found, None)


def has_stock_forward(model: Any) -> bool:
    """Whether `forward` is from transformers or peft, not from a user's wrapper or subclass."""
    model = getattr(model, "_orig_mod", model)  # torch.compile's wrapper
    return str(type(model).forward.__module__).startswith(("transformers.", "peft."))


def configs_of(transformer: Any) -> list[Any]:
    """The model's configuration, then its nested `text_config` (or the same one again)."""
    config = transformer.config
    return [config, getattr(config, "text_config", None) or config]


def pad_id_of(transformer: Any) -> int | None:
    """The model's pad id, if its configurations agree on one that has an embedding."""
    pad_id, *others = {getattr(each, "pad_token_id", None) for each in configs_of(transformer)}
    size = vocabulary_size(transformer) or 0
    return pad_id if not others and isinstance(pad_id, int) and 0 <= pad_id < size else None


def fill_in_pad_id(transformer: Any, default: int) -> None:
    """A decoder's classification head uses the pad id to find each row's last token."""
    named = (getattr(config, "pad_token_id", None) for config in configs_of(transformer)[::-1])
    pad_id = next((each for each in named if each is not None), default)
    for config in configs_of(transformer):
        if getattr(config, "pad_token_id", None) is None:
            config.pad_token_id = pad_id


def vocabulary_size(transformer: Any) -> int | None:
    try:
        return getattr(transformer.get_input_embeddings(), "num_embeddings", None)
    except (AttributeError, NotImplementedError):
        return None


def longest_row(transformer: Any) -> int | None:
    """How many positions have an embedding. None if positions are relative or rotary."""
    for name, _ in (*transformer.named_parameters(), *transformer.named_buffers()):
        limit = getattr(configs_of(transformer)[-1], "max_position_embeddings", None)
        if limit and _POSITION_TABLE.search(name):
            # RoBERTa's positions start after its pad id.
            pad = getattr(transformer.get_submodule(name.rpartition(".")[0]), "padding_idx", None)
            return int(limit if pad is None else limit - pad - 1)
    return None


def labels_of(model: Any) -> list[str]:
    transformer = transformer_in(model)
    labels = transformer.config.id2label if "Classification" in name_of(transformer) else None
    return [str(label).lower() for _, label in sorted((labels or {}).items())]


def counted_end_id(transformer: Any) -> int | None:
    is_classifier = name_of(transformer).endswith("ForSequenceClassification")
    is_counted = is_classifier and getattr(transformer.config, "is_encoder_decoder", False)
    return transformer.config.eos_token_id if is_counted else None


def is_masked_language_model(transformer: Any) -> bool:
    """Whether the model predicts a token for each position while it sees the later positions."""
    config = transformer.config
    if name_of(transformer).endswith("ForMaskedLM"):
        return not getattr(config, "is_decoder", False)
    if getattr(config, "is_encoder_decoder", False):
        return bool(transformer.can_generate())
    if name_of(transformer).endswith("WithLMHeadModel"):  # XLM and FlauBERT
        return not config.causal
    # An encoder such as BERT gets a causal mask only from `is_decoder`, whatever its head.
    is_like_bert = hasattr(config, "type_vocab_size") or config.model_type == "bert-generation"
    sees_both_ways = (
        (is_like_bert and not getattr(config, "is_decoder", True))
        or getattr(config, "is_causal", None) is False
        or getattr(config, "use_bidirectional_attention", None) is True
    )
    return sees_both_ways and bool(transformer.can_generate())


def is_causal(transformer: Any) -> bool:
    return bool(transformer.can_generate()) and not is_masked_language_model(transformer)


def ignores_masked_padding(model: Any) -> bool | None:
    """Whether masked padding on the right leaves the logits as they are. None if not known."""
    if (transformer := transformer_in(model)) is None:
        return None
    family = transformer.config.model_type
    rope = str(getattr(configs_of(transformer)[-1], "rope_scaling", None))
    if family in _DEPEND_ON_WIDTH or "dynamic" in rope or "longrope" in rope:
        return False
    has_pad = pad_id_of(transformer) is not None or is_causal(transformer)
    return (family in IGNORE_MASKED_PADDING and has_stock_forward(model) and has_pad) or None


def inputs_of(model: Any, tokenizers_names: list[str], is_guess: bool) -> list[str]:
    """The inputs that the model takes. GPT-2 would embed guessed token types as words."""
    transformer, names = transformer_in(model), ["input_ids", "attention_mask"]
    config = getattr(transformer, "config", None)
    has_types = config is None or getattr(config, "type_vocab_size", 0) > 1
    has_types = has_types or getattr(config, "model_type", None) in ("funnel", "xlnet")
    if "token_type_ids" in tokenizers_names and (has_types or not is_guess):
        names.insert(1, "token_type_ids")
    accepted = inspect.signature(model.forward).parameters
    is_stock = model is transformer and has_stock_forward(model)
    takes_any = not is_stock and any(each.kind is each.VAR_KEYWORD for each in accepted.values())
    return [name for name in names if takes_any or name in accepted]


def trains_batch_norm(model: Any) -> bool:
    batch_norm = torch.nn.modules.batchnorm._BatchNorm  # noqa: SLF001
    return any(isinstance(each, batch_norm) and each.training for each in model.modules())


def check_head(transformer: Any) -> None:
    name, config = name_of(transformer), transformer.config
    has_no_head = name.endswith("Model") and "Head" not in name
    needs_targets = (
        getattr(config, "is_encoder_decoder", False)
        and transformer.can_generate()
        and config.model_type not in _DENOISERS
    )
    if has_no_head:
        refuse_head(transformer, "has no head")
    if needs_targets:
        refuse_head(transformer, "is a sequence-to-sequence model, whose decoder needs the targets")
    if "QuestionAnswering" in name or "MultipleChoice" in name:
        refuse_head(transformer, "has a head that HFModel doesn't support")


def refuse_head(model: Any, fault: str) -> NoReturn:
    raise InputError(
        f"{name_of(model)} {fault}. HFModel supports models with a head for sequence "
        "classification, token classification, causal language modelling or masked language "
        "modelling: load the model with AutoModelForSequenceClassification, "
        "AutoModelForTokenClassification, AutoModelForCausalLM or AutoModelForMaskedLM. For other "
        "heads, call the model yourself on the arrays of tokenizer.encode_padded()."
    )
