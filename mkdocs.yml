site_name: mmspace
strict: true
nav:
  - Tutorial: index.md
  - Aligning: aligning.md
  - Choosing: choosing.md
  - Conventions: conventions.md
  - Adding a metric: metrics.md
  - GPUs and clusters: scaling.md
  - Axioms: laboratory.md
  - Gallery: gallery.md
  - Papers: papers.md
  - Format: format.md
  - Reference: reference.md
  - Benchmarks: benchmarks.md
theme: readthedocs
validation:
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            show_root_heading: true
            show_source: false
            show_if_no_docstring: true
            filters: ["!^_"]
