site_name: discretemc
site_description: Fill the gaps in tables of ratings, survey answers, network ties and measurements
use_directory_urls: false  # so that the pages open from a folder, with no server

theme:
  name: readthedocs
  highlightjs: false  # code is coloured as the site is built, and pages fetch nothing from elsewhere
  navigation_depth: 2
extra_css: [style.css]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - toc: {permalink: true}
  - pymdownx.highlight: {noclasses: true, pygments_style: xcode}
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}  # types are in the signatures
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 2
            members_order: source
            line_length: 100
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_heading: true
            show_source: false

nav:
  - Home: index.md
  - Tutorials:
      - Filling a survey: survey.md
      - A pooled regression: multiple-imputation.md
      - Recommending: recommending.md
      - A network: networks.md
  - Filling tables:
      - Everyday use: everyday.md
      - How a table is read: tables.md
      - Groups, time and totals: groups.md
      - The command line: command-line.md
  - Working with models:
      - Data and scales: data.md
      - Comparing and tuning: evaluation.md
      - Plots: plots.md
      - Saved models: saved-format.md
      - Large data and clusters: scaling.md
  - Methods:
      - Choosing a method: choosing.md
      - The Bayesian mixture: methods/mixture.md
      - The Bayesian ordinal model: methods/ordinal.md
      - ODMC: methods/odmc.md
      - RLMC: methods/rlmc.md
      - The classical methods: methods/baselines.md
      - Threshold strategies: methods/thresholds.md
  - Measurements:
      - Benchmarks: benchmarks.md
      - The papers, rerun: papers.md
  - Reference:
      - Overview: api.md
      - Filling tables: reference/tables.md
      - Multiple imputation: reference/imputation.md
      - Data: reference/data.md
      - Using a model: reference/models.md
      - Methods: reference/methods.md
      - Comparing and tuning: reference/evaluation.md
      - Plots: reference/plots.md
  - For plugin authors:
      - Writing a plugin: plugins.md
      - Plugin reference: reference/plugins.md
      - Dashboards: dashboards.md
  - For contributors:
      - Contributing: contributing.md
      - Architecture: architecture.md
