site_name: mmspace
strict: true
nav:
  - Tutorial: index.md
  - Aligning: aligning.md
  - Worked examples:
      - Two assays: worked/assays.md
      - Two meshes: worked/meshes.md
      - Two graphs: worked/graphs.md
      - Two embedding models: worked/embeddings.md
  - From POT and scikit-learn: from-pot.md
  - Choosing: choosing.md
  - Conventions: conventions.md
  - Adding a metric: metrics.md
  - Spaces from spaces: constructions.md
  - Pictures: plotting.md
  - PyTorch: torch.md
  - Scaling up: scaling.md
  - Axioms: laboratory.md
  - Gallery: gallery.md
  - Papers: papers.md
  - Format: format.md
  - Glossary: glossary.md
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
