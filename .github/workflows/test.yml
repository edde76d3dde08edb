name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ${{ matrix.os }}
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11", "3.13"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - name: Provide OpenGL without a graphics card
        if: runner.os != 'Linux'
        uses: pyvista/setup-headless-display-action@v4
      - name: Test
        if: runner.os != 'Linux'
        run: python .ci/bootstrap.py test
      - name: Test, lint and check types
        if: runner.os == 'Linux'
        run: .ci/run

  oldest-napari-on-pyside:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - uses: pyvista/setup-headless-display-action@v4
        with:
          qt: true
      - run: pip install . "napari[pyside6]==0.9.*" pytest pytest-qt pytest-xvfb
      - run: pytest tests/viewer tests/gui
