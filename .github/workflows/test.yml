# This workflow has not been run.
name: test
on: [push, pull_request]
permissions:
  contents: read
jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    env:
      CHROMIUM: /usr/bin/google-chrome
    steps:
      # The upgrade tests build the first release from history.
      - uses: actions/checkout@v4
        with: { fetch-depth: 0 }
      - uses: mamba-org/setup-micromamba@v2
      - name: Allow user namespaces, for the fence and the agents' sandboxes
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run
  # The tests in tests/e2e need Linux's namespaces and /proc.
  macos:
    runs-on: macos-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: scripts/demo
      - run: cargo clippy --locked --all-targets -- -D warnings
      - run: cargo test --locked
