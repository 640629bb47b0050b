name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - { python: "3.11", targets: lint test-all demo } # with ArviZ 0.23
          - { python: "3.11", targets: test-oldest }
          - { python: "3.13", targets: test-all demo } # with ArviZ 1.x
    env:
      PIP_NO_CACHE_DIR: "1" # torch's wheels would fill the disk twice
      UV_NO_CACHE: "1"
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: make ${{ matrix.targets }}
