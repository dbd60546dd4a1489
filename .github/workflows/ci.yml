name: CI
on: [push, pull_request]
permissions:
  contents: read
jobs:
  run:
    name: ${{ matrix.job }}
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        include:
          - { job: tests, cache: build }
          - { job: lint, cache: lint }
          - { job: ignored, cache: build }
          - { job: example, cache: example }
          - { job: faults, cache: build }
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # The example depends on this checkout by a git URL, and cargo cannot fetch a shallow one.
      - uses: ./.github/actions/setup
        with:
          cache: ${{ matrix.cache }}
      - run: .ci/run ${{ matrix.job }}
        env:
          # A fork need not set this. The tests that need the corpus are then listed as left out.
          SHARDQUAKE_CORPUS_URL: ${{ vars.SHARDQUAKE_CORPUS_URL }}
      - if: failure() && matrix.job == 'faults'
        uses: actions/upload-artifact@v6
        with:
          name: reports
          path: |
            runs/ci
            !runs/ci/*/data
