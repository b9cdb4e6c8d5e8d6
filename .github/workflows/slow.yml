name: Slow checks
on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:
permissions:
  contents: read
jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 330
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - uses: actions/cache/restore@v4
        with:
          path: ~/.cache/stridewise/disk
          key: bazel-${{ hashFiles('environment.yml', '.bazelrc') }}-${{ github.sha }}
          restore-keys: bazel-${{ hashFiles('environment.yml', '.bazelrc') }}-
      - run: .ci/slow
