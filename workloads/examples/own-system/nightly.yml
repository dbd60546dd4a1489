# Set the repository variable SHARDQUAKE_GIT to Shardquake's git URL.
name: Fault tests
on:
  schedule:
    - cron: "0 3 * * *"
  workflow_dispatch:
permissions:
  contents: read
jobs:
  shardquake:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - run: rustup update stable && cargo install --locked --git "$SOURCE" workloads
        env:
          SOURCE: ${{ vars.SHARDQUAKE_GIT }}
      - name: Allow user namespaces
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: shardquake matrix --target target.toml --rate 200 --concurrency 12 --seeds 5 --budget 45m --out faults
      - if: always()
        run: cat faults/summary.md >> "$GITHUB_STEP_SUMMARY"
      - if: always()
        uses: actions/upload-artifact@v6
        with:
          name: fault-reports
          # The nodes' data folders can be large, and can hold keys and certificates.
          path: |
            faults
            !faults/**/data/**
