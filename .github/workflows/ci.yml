name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, macos-15] # macos-15 is Apple Silicon
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
      - run: bash .ci/run
        timeout-minutes: 30
      - name: Benchmark on Metal
        if: ${{ runner.os == 'macOS' && !cancelled() }}
        timeout-minutes: 25
        shell: bash # with pipefail, so that a case that fails or disagrees fails the step
        run: |
          .venv/bin/python -m benchmarks --device metal --scale 1 |
            tee metal-benchmark.md "$GITHUB_STEP_SUMMARY"
      - name: Keep the table
        if: ${{ runner.os == 'macOS' && !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: metal-benchmark
          path: metal-benchmark.md
