# Runs on GitHub's own machines alone, so a fork's code never reaches a GPU host.
name: gate

on:
  pull_request:
  push:
    branches: [main]

permissions: {}

concurrency:
  group: gate-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  gate:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    permissions:
      contents: read
      actions: read # to fetch main's last run
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.13"
          cache: pip
          cache-dependency-path: constraints.txt
      - run: pip install --constraint constraints.txt nox
      - name: Install a software Vulkan device, and the symbolizer for stacks
        run: sudo apt-get update && sudo apt-get install -y libvulkan1 llvm mesa-vulkan-drivers
      - uses: actions/cache@v6
        with:
          path: ~/.cache/compiler-farm/steps
          key: farm-${{ github.sha }}
          restore-keys: farm-
      - name: Fetch main's last finished run as the baseline
        if: github.event_name == 'pull_request'
        env:
          GH_TOKEN: ${{ github.token }}
        # Pushes only: a fork's PR may come from a branch that is also named main.
        run: |
          for id in $(gh run list --workflow gate.yml --branch main --event push \
              --status completed --limit 5 --json databaseId --jq '.[].databaseId'); do
            if gh run download "$id" --name gate --dir baseline && jq -e .finished baseline/run.json; then
              echo "BASELINE=baseline" >> "$GITHUB_ENV"
              break
            fi
            rm -rf baseline
          done
      # The farm writes the step's summary and its annotations itself.
      - run: nox -s gate -- --out run ${BASELINE:+--baseline "$BASELINE"}
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: gate
          path: run
