site_name: kurabe
site_dir: build/site
use_directory_urls: false
theme: {name: readthedocs, highlightjs: false}
hooks: [scripts/site_links.py]
validation: {omitted_files: warn, anchors: warn, unrecognized_links: warn}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [unpack_typeddict]
            docstring_options: {warnings: false}
            heading_level: 2
            show_root_toc_entry: false
            show_source: false
nav:
  - index.md
  - Guides: [guides/compare.md, guides/paper.md, guides/gate.md, guides/judge.md, guides/optimize.md]
  - Running: [running.md, strategies.md, agents.md, prompts.md, optimize.md, deciding.md]
  - Data and tasks: [data.md, columns.md, reading.md, tasks.md, tagging.md, play.md]
  - Applications: [eval-sets.md, checks.md, applications.md, judges.md]
  - Models: [models.md, engines.md, cluster.md]
  - Results: [statistics.md, reports.md, traces.md]
  - Python: [python.md, api.md, extending.md]
  - The project: [benchmarks.md, architecture.md, contributing.md]
