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
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - name: Make room for the frameworks
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet /opt/ghc
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/netgraft/ccache
            ~/.cache/netgraft/lint
          key: test-${{ github.sha }}
          restore-keys: test-
      - run: .ci/run

  wheel:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/cache@v4
        with:
          path: ~/.cache/netgraft/ccache
          key: wheel-${{ github.sha }}
          restore-keys: wheel-
      - name: Build the wheel and the tarball, and try them
        run: make test-packages
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: dist/
