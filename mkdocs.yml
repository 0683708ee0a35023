site_name: fastai_fasttok
theme: readthedocs
nav:
  - Overview: index.md
  - fastai 1: fastai-v1.md
  - fastai 2: fastai-v2.md
  - Hugging Face: hugging-face.md
  - See what the model sees: inspecting.md
  - Special tokens: special-tokens.md
  - Large corpora and clusters: large-corpora.md
  - Source code: source-code.md
  - Differences from fastai: differences.md
  - Benchmarks: benchmarks.md
  - How it works: how-it-works.md
  - API: api.md
  - Development: development.md
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
