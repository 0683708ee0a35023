"""What `HFModel` needs to know about a transformers model, found without importing transformers."""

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


def vocabulary_size(transformer: Any) -> int | None:
    try:
        return getattr(transformer.get_input_embeddings(), "num_embeddings", None)
    except NotImplementedError:
        return None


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


def ignores_masked_padding(model: Any, transformer: Any) -> bool:
    """Whether masked padding on the right is known not to change `model`'s logits."""
    is_tested = transformer.config.model_type in IGNORE_MASKED_PADDING
    return is_tested and has_stock_forward(model) and not _scales_positions(transformer)


def _scales_positions(transformer: Any) -> bool:
    """Whether the model's rotary embeddings depend on the width of the batch."""
    rope = str(getattr(configs_of(transformer)[-1], "rope_scaling", None))
    return "dynamic" in rope or "longrope" in rope


def embeds_token_types(transformer: Any) -> bool:
    config = transformer.config
    return getattr(config, "type_vocab_size", 0) > 1 or config.model_type in ("funnel", "xlnet")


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
