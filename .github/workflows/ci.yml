name: CI
on: [push, pull_request]
permissions:
  contents: read
jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # The API is held against the last release.
      - run: rustup update stable
      - name: Allow user namespaces
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run
        env:
          # The corpus is other people's data, and not in the repository. See docs/architecture.md.
          SHARDQUAKE_CORPUS_URL: ${{ vars.SHARDQUAKE_CORPUS_URL }}
      - if: failure()
        uses: actions/upload-artifact@v6
        with:
          name: reports
          path: |
            runs/ci
            !runs/ci/*/data
