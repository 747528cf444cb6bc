name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test-and-lint:
    runs-on: ubuntu-24.04
    timeout-minutes: 120  # a first run builds everything
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: ${{ runner.temp }}/bin/micromamba
          init-shell: none
      # The environment, and the caches of the compiler and the linter.
      - uses: actions/cache@v4
        with:
          path: ~/.cache/fusible
          key: fusible-${{ hashFiles('environment*.yml') }}-${{ github.sha }}
          restore-keys: fusible-${{ hashFiles('environment*.yml') }}-
      - run: PATH="$RUNNER_TEMP/bin:$PATH" .ci/run
