site_name: gpzoo
site_description: Gaussian-process models, fitted by empirical or by full Bayes

# Pages link to files and use the reader's own fonts, so the site opens from a folder with no network.
use_directory_urls: false
theme:
  name: material
  font: false
  features: [navigation.sections, navigation.footer, content.code.copy]

# The hooks add the front page, the reference and the navigation.
hooks: [docs/site_hooks.py]
exclude_docs: |
  /site_hooks.py
  __pycache__/

validation:
  anchors: warn
  unrecognized_links: warn

markdown_extensions:
  - tables
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: ["docs/site_hooks.py:Docstrings"]
            docstring_section_style: list
            # A kernel's arguments are dataclass fields that only exist as a signature once it is imported.
            docstring_options: { warn_unknown_params: false, warn_missing_types: false }
            filters: ["!^_"]
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
