"""Makes fastai 1.0.61's text API run on today's numpy, pandas, torch, spaCy and sentencepiece.

Each repair is made only if its fault is present, and changes only names in fastai's own modules.
docs/fastai-v1.md lists them.
"""

from fastai_fasttok.adapters.generation import require_fastai
from fastai_fasttok.v1.repairs import (
    for_data,
    for_models,
    for_tokenizers,
    for_torch,
    for_workers,
    importing,
)


def import_repaired_fastai() -> None:
    require_fastai(1)
    importing.import_without_pkg_resources()
    for_data.repair_numpy()
    for_data.repair_numpy_load()
    for_data.repair_csv_delimiter()
    for_data.repair_missing_fields()
    for_data.repair_single_rows()
    for_torch.repair_torch_load()
    for_torch.repair_pinning()
    for_torch.repair_zero_grad()
    for_models.repair_byte_masks()
    for_models.repair_qrnn()
    for_tokenizers.repair_spacy_blank()
    for_tokenizers.repair_sentencepiece_paths()
    for_workers.repair_workers()
