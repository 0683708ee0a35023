site_name: fastai_fasttok
theme: readthedocs
extra_css: [tables.css]
nav:
  - Start here:
      - Overview and installation: index.md
      - fastai 2: fastai-v2.md
      - fastai 1: fastai-v1.md
      - Hugging Face: hugging-face.md
  - Recipes:
      - Run the fastai book's text chapters: recipes/fastai-book-v2.md
      - Speed up an exported learner (fastai 2): recipes/exported-learner-v2.md
      - Speed up an exported learner (fastai 1): recipes/exported-learner-v1.md
      - Cross-validation (fastai 2): recipes/cross-validation-v2.md
      - Cross-validation (fastai 1): recipes/cross-validation-v1.md
      - A competition (fastai 2): recipes/competition-v2.md
      - Serving (fastai 2): recipes/serving-v2.md
      - Train your own subwords: recipes/subwords-v2.md
      - Tokenize a large corpus once: large-corpora.md
      - See what the model sees: inspecting.md
      - Keep special tokens whole: special-tokens.md
      - Share one vocabulary: vocabularies.md
      - Padded word ids and GloVe: recipes/word-ids-and-glove.md
      - datasets.map, DataLoader and Trainer: recipes/datasets-map-and-trainer.md
      - Labels for SQuAD and NER: recipes/squad-and-ner.md
      - Tokenize Python source code: source-code.md
  - Reference:
      - API: api.md
      - Differences from fastai: reference/differences.md
      - fastai 2: reference/fastai-v2.md
      - fastai 1: reference/fastai-v1.md
      - FastTokenizer: reference/tokenizer.md
      - Hugging Face tokenizers: reference/hugging-face.md
      - HFModel: reference/hf-model.md
      - Input files: reference/input-files.md
      - Stored corpora and the cache: reference/stored-corpora.md
  - How it works:
      - How it works: how-it-works.md
      - Benchmarks: benchmarks.md
      - Development: development.md
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
