# What `make site` needs. It has an environment of its own, and builds no C++.
channels: [conda-forge, nodefaults]
dependencies:
  - mkdocs=1.6.1
  - mkdocs-material=9.7.6
  - mkdocstrings-python=2.0.2
  - doxygen=1.18.0
