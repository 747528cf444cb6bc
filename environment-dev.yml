# What `make test` and `make lint` add to environment.yml.
channels: [conda-forge, nodefaults]
dependencies:
  - gtest=1.17.0
  - gmock=1.17.0
  - benchmark=1.9.5
  - rapidcheck=2023.4.13
  - clang-tools=21.1.8
  - cuda-nvcc-impl
  - nanobind=2.12.0
  - scikit-build-core=1.1.1
  - pytorch-cpu=2.10.0
  - transformers=5.17.0
  - pytest=9.1.1
  - pytest-xdist=3.8.0
  - lsprotocol=2025.0.0
  - python-lsp-jsonrpc=1.1.2
  - nvim=0.12.2
  - firefox=157.0
  - gtk3=3.24.52
  - alsa-lib
  - graphviz=14.1.2
  - ruff=0.16.9
  - mypy=1.20.0
