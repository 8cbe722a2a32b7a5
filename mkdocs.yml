site_name: Veilbench
site_description: An attack-and-defense benchmark for private representations
# Pages are plain files, so that the built manual also opens from a disk.
use_directory_urls: false

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - How-to guides:
      - Compare a new defense: new-defense.md
      - Audit and harden a trained model: your-model.md
      - Share all of each person's rows: whole-people.md
      - Sign off a release: audit-table.md
      - Choose a defense: choose.md
      - Audit text embeddings: audit-embeddings.md
      - Audit sensor data and speech: signals.md
      - Run sweeps and clusters: running.md
      - Score a method from another code base: outside.md
  - Explanation:
      - The protocol: protocol.md
      - Boards and ranks: ranking.md
      - How an audit decides: audits.md
      - Ceilings: ceiling.md
  - Results:
      - Published results: results.md
      - Reproducing the papers: reproduction.md
      - Other measurements: measurements.md
      - Speed: speed.md
  - Reference:
      - Commands: commands.md
      - Python API: python.md
      - Classes for plug-ins: plugins.md
      - Records: records.md
      - Record keys: record-keys.md
      - Defenses and encoders: defenses.md
      - Settings: settings.md
      - Datasets: datasets.md
      - Files: files.md
      - PyTorch models: models.md
      - Glossary: terms.md
  - Project:
      - Contributing: contributing.md
      - Architecture: architecture.md
      - Changelog: changelog.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  # System fonts, so that a reader's browser fetches nothing from another site.
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      toggle: { icon: material/weather-night, name: Use dark colours }
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      toggle: { icon: material/weather-sunny, name: Use light colours }
extra_css: [manual.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - pymdownx.snippets: { base_path: !relative $config_dir, check_paths: true }
  - toc: { permalink: true, toc_depth: 3 }

hooks: [scripts/manual_hooks.py]
watch: [README.md, CONTRIBUTING.md, CHANGELOG.md, examples]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          # The source is parsed and never imported, so the build does not wait for PyTorch.
          paths: [bench, .]
          options:
            allow_inspection: false
            docstring_options: { warn_unknown_params: false, warn_missing_types: false }
            docstring_section_style: list
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
