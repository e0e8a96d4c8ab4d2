site_name: fairdisco-hub
site_description: Train, audit, publish and rank skin-lesion classifiers across skin types
use_directory_urls: false  # So that the site also works when opened from a folder.
hooks: [docs/hooks.py]

theme:
  name: material
  font: false  # Readers' browsers then contact nobody else.
  features: [content.code.copy, navigation.footer, navigation.sections]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default, primary: blue grey}
    - {media: "(prefers-color-scheme: dark)", scheme: slate, primary: blue grey}

markdown_extensions:
  - tables
  - pymdownx.highlight
  - pymdownx.superfences
  - pymdownx.escapeall
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            separate_signature: true
            docstring_section_style: list
            docstring_options: {warn_unknown_params: false, warn_missing_types: false}

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
  nav: {not_found: info}  # The board is built into the site afterwards.

not_in_nav: |
  /benchmark/
  /model_cards/

# The paths are the checkout's: see docs/hooks.py.
nav:
  - Home: README.md
  - Tutorial: docs/tutorial.md
  - Results: docs/results.md
  - Leaderboard: board/index.html
  - How to:
      - Audit a table: docs/how-to/audit-a-table.md
      - Test at another clinic: docs/how-to/test-at-another-clinic.md
      - Benchmark any model: docs/how-to/benchmark-any-model.md
      - Add a method: docs/how-to/add-a-method.md
      - Add a dataset: docs/how-to/add-a-dataset.md
      - Submit to the board: docs/how-to/submit-to-the-board.md
      - Write a paper: docs/how-to/write-a-paper.md
  - Data:
      - docs/datasets.md
      - docs/predictions.md
      - docs/images.md
  - Models:
      - docs/fairdisco-skin.md
      - docs/training.md
      - docs/method.md
      - docs/models.md
      - docs/threshold.md
      - docs/app.md
      - docs/deploy.md
      - docs/publishing.md
  - Measuring:
      - docs/metrics.md
      - docs/coverage.md
      - docs/benchmark.md
      - docs/leaderboard.md
      - docs/speed.md
  - Reference:
      - docs/reference/commands.md
      - docs/reference/python.md
      - docs/glossary.md
      - docs/formats.md
      - docs/architecture.md
      - CHANGELOG.md
      - CONTRIBUTING.md
