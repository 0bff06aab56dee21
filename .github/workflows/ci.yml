name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:
    inputs:
      native:
        description: Also run the suites on real macOS and OpenBSD
        type: boolean
        default: true

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - run: sudo env "PATH=$PATH" .ci/run

  macos:
    if: inputs.native
    runs-on: macos-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - run: go test ./backends/process
      - run: sudo env "PATH=$PATH" SVCKIT_REAL_LAUNCHD=1 go test ./launchd -run TestRealLaunchd -timeout 30m

  openbsd:
    if: inputs.native
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - run: GOOS=openbsd go test -c -o rcd/rcd.test ./rcd
      - uses: vmactions/openbsd-vm@v1
        with:
          usesh: true
          run: cd rcd && SVCKIT_TEST_OPENBSD=1 ./rcd.test -test.run OpenBSD -test.v
