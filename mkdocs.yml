# `make site` builds the manual into build-site.
site_name: Fusible
site_dir: build-site
strict: true
use_directory_urls: false
exclude_docs: /site/
hooks: [docs/site/hooks.py]

theme:
  name: material
  font: false

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            allow_inspection: false  # it reads the sources and stubs, so the package need not be built
            show_root_heading: true
            show_if_no_docstring: true
            show_signature_annotations: true
            show_source: false

nav:
  - index.md
  - tutorial.md
  - Rules: [language.md, rules.md, operators.md, choosing.md]
  - Debugging: [debugging.md, viewer.md, bisect.md]
  - Hosts: [onnx.md, onnxruntime.md, pytorch.md, ahead-of-time.md, vllm.md]
  - Kernels: [kernels.md, cores.md, numerics.md, backends.md, performance.md]
  - Interfaces:
      - commands.md
      - python.md
      - Python reference: python-reference.md
      - library.md
      - C++ reference: cpp/index.html
  - Project: [architecture.md, contributing.md]
  - glossary.md
