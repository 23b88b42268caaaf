site_name: acclimate
site_description: A model for your unlabelled data, and how far to trust it.
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
strict: true
validation:
  anchors: warn
markdown_extensions: [tables, pymdownx.superfences]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 2
            members_order: source
            show_root_heading: true
            show_source: false
            show_bases: false
            inherited_members: true
            merge_init_into_class: true
            docstring_options: {warn_missing_types: false}
nav:
  - index.md
  - tutorial.md
  - Guides:
      - guides/inputs.md
      - guides/tables.md
      - guides/regression.md
      - guides/monitoring.md
      - guides/labelling.md
      - guides/fine-tuning.md
      - guides/python.md
      - guides/deploying.md
      - guides/scaling.md
  - Background:
      - trust.md
      - auto.md
      - methods.md
      - papers.md
      - benchmarks.md
      - speed.md
  - reference.md
