name: Nightly
on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
permissions:
  contents: read
env:
  NIGHTLY_OUT: runs/nightly
  NIGHTLY_FLAGS: --budget 60m
jobs:
  parts:
    runs-on: ubuntu-24.04
    timeout-minutes: 150
    strategy:
      fail-fast: false
      matrix:
        part: [1, 2, 3]
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/setup
        with:
          cache: nightly
      - run: cargo build --workspace
      - id: part
        run: .ci/nightly part "$PART/$PARTS"
        env:
          PART: ${{ matrix.part }}
          PARTS: ${{ strategy.job-total }}
      - if: always()
        uses: actions/upload-artifact@v6
        with:
          name: part-${{ matrix.part }}
          path: |
            runs/nightly
            !runs/nightly/*/*/data
  merge:
    needs: parts
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/setup
        with:
          cache: nightly
      - run: cargo build --workspace
      - uses: actions/download-artifact@v6
        with:
          pattern: part-*
          path: runs/nightly
          merge-multiple: true
      - id: merge
        run: .ci/nightly merge
      - if: always()
        uses: actions/upload-artifact@v6
        with:
          name: reports
          path: |
            runs/nightly/matrix
            runs/nightly/bugs
  tests:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/setup
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/install nightly
      - run: .ci/nightly tests
  search:
    runs-on: ubuntu-24.04
    timeout-minutes: 150
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/setup
        with:
          cache: nightly
      - run: cargo build --workspace
      - run: .ci/nightly search
      - if: failure()
        uses: actions/upload-artifact@v6
        with:
          name: search
          path: |
            runs/nightly/search
            !runs/nightly/search/*/data
  upgrade:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
      - uses: ./.github/actions/setup
        with:
          cache: nightly
      - run: cargo build --workspace
      - run: .ci/nightly upgrade
  published:
    runs-on: ubuntu-24.04
    timeout-minutes: 150
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/setup
        with:
          cache: nightly
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/install servers
      - run: cargo build --workspace
      - run: .ci/nightly published
      - if: failure()
        uses: actions/upload-artifact@v6
        with:
          name: published
          path: |
            runs/nightly/published
            !runs/nightly/published/*/data
