name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    # The runner comes with docker, kind, kubectl and helm.
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # The kind suite builds the last release.
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
          cache-dependency-path: "**/go.sum"
      - run: make verify lint lint-chart
      - run: make test
      - run: make demo
      - run: make image ARCH=arm64
      - run: sudo apt-get update && sudo apt-get install -y --no-install-recommends prometheus # for promtool
      - run: make e2e-kind
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: logs
          path: artifacts/
  soak:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
          cache-dependency-path: "**/go.sum"
      - run: make soak FAULTS=20
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: soak-logs
          path: artifacts/
