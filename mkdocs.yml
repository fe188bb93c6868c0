site_name: Lucid
strict: true
use_directory_urls: false
theme:
  name: material
  font: false
  features: [navigation.footer, navigation.sections, navigation.tabs, toc.follow]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default, primary: black }
    - { media: "(prefers-color-scheme: dark)", scheme: slate, primary: black }
extra_css: [style.css]
exclude_docs: |
  hooks/
hooks:
  - docs/hooks/reference_pages.py
markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true }
plugins:
  - search:
      separator: '[\s\-,:()\[\]"`/]+|\.(?!\d)'
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [public_tree]
            docstring_options: { returns_multiple_items: false, returns_named_value: false }
            docstring_section_style: list
            filters: ["!^__init__$"]
            line_length: 88
            merge_init_into_class: true
            separate_signature: true
            show_if_no_docstring: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            signature_crossrefs: true
validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn
nav:
  - Start:
      - index.md
      - tutorial.md
  - Guides:
      - pytorch-programs.md
      - selection.md
      - deferred.md
      - labeled.md
      - nn.md
      - training.md
      - distributions.md
      - language-models.md
      - distributed.md
      - files.md
      - interop.md
      - array-api.md
  - Explanations:
      - lazy-evaluation.md
      - devices.md
      - performance.md
      - architecture.md
  - Reference: # the hook adds a page for each module
      - reference/lucid.md
      - differences.md
      - errors.md
