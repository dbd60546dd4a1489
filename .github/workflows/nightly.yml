name: Nightly
on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
permissions:
  contents: read
jobs:
  faults:
    runs-on: ubuntu-24.04
    timeout-minutes: 190
    steps:
      - uses: actions/checkout@v5
      - run: rustup update stable
      - name: Allow user namespaces
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: sudo apt-get update -qq && sudo apt-get install -y -qq etcd-server mariadb-server postgresql redis-server
      - run: .ci/nightly --budget 60m
        env:
          NIGHTLY_OUT: runs/nightly
      - if: always()
        uses: actions/upload-artifact@v6
        with:
          name: reports
          path: |
            runs/nightly
            !runs/nightly/*/*/data
