name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install the system packages
        run: |
          source scripts/environment.sh
          sudo apt-get update
          sudo apt-get install -y "${engine_packages[@]}" "${window_packages[@]}" "${test_packages[@]}"
      - run: scripts/test

  # These machines have no OpenGL 4.3. Left out too: the tests that need POSIX signals, Xvfb or Linux's /proc.
  others:
    strategy:
      fail-fast: false
      matrix:
        os: [windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    defaults:
      run:
        shell: bash
    env:
      PYTHONUTF8: "1"
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: python -m pip install . filelock huggingface_hub pytest
      - name: Run the demo
        run: |
          onnxscope run demo
          onnxscope compare demo --html report.html
          onnxscope demo --run --screenshot window.png
      - name: Run the tests
        run: >-
          pytest -q --without-opengl
          tests/model/test_load.py tests/inputs tests/tensors tests/backends/cpu tests/debugger tests/lanes
          tests/analysis tests/formats tests/cli/test_elsewhere.py
