# `make docs` builds the manual with this. A warning, such as for a broken link, fails the build.
site_name: gradewell
site_description: Evaluate generative AI applications, with any model and no cloud account.
use_directory_urls: false
hooks: [scripts/site_hooks.py]
validation:
  absolute_links: warn
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn
not_in_nav: /repository/

theme:
  name: material
  font: false  # the site loads nothing from another host
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight, toc.follow]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 2
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}  # as on GitHub

plugins:
  - search:
      separator: '[\s\-.,:=()\[\]"`/]+'
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_options: {warnings: false}  # of two arguments that share a line
            docstring_section_style: list
            extensions: [scripts/site_hooks.py:FieldComments]
            filters: ["!^_", "^__call__$"]
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_attribute_values: false
            show_bases: false
            show_if_no_docstring: true
            show_labels: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

nav:
  - Start:
      - Overview: index.md
      - Tutorial: tutorial.md
      - ci.md
  - Guides:
      - guides/rag.md
      - guides/agent.md
      - guides/classifier.md
      - guides/safety.md
      - guides/live-traffic.md
      - guides/judge.md
  - Running:
      - command-line.md
      - evaluate.md
      - data.md
      - targets.md
      - flows.md
      - models.md
      - reliability.md
  - Scoring:
      - evaluators.md
      - checks.md
      - text-metrics.md
      - retrieval.md
      - agents.md
      - graders.md
      - prompty.md
      - safety.md
      - simulators.md
  - Deciding:
      - compare.md
      - explain.md
      - statistics.md
      - audit.md
      - calibration.md
      - reports.md
  - In a team:
      - portal.md
      - server.md
      - evals-api.md
      - library.md
      - traces.md
      - ray.md
  - Reference:
      - reference/commands.md
      - reference/python.md
  - Measurements:
      - accuracy-judge.md
      - accuracy-groundedness.md
      - accuracy-harms.md
      - benchmarks.md
  - The project:
      - moving.md
      - architecture.md
      - repository/CHANGELOG.md
