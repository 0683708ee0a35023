site_name: fastai_fasttok
theme: readthedocs
extra_css: [tables.css]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_section_style: list
            heading_level: 3
            line_length: 88
            members: false
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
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
