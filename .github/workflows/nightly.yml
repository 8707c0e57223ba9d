# Compiles on GitHub's machines and executes on your GPU runner. No pull request can start it.
name: nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions: {}

concurrency: nightly

env:
  NIGHTLY_PYTHON: "3.13" # nox warns when this holds a compiler back from its newest release

jobs:
  pack:
    if: github.ref == 'refs/heads/main' && !github.event.repository.fork
    runs-on: ubuntu-24.04
    timeout-minutes: 360
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ env.NIGHTLY_PYTHON }}
      - run: pip install --constraint constraints.txt nox
      - run: nox -s pack -- --config configs/portable.yaml --arch sm_90 -o nightly.farm
      - uses: actions/upload-artifact@v7
        with:
          name: bundle
          path: nightly.farm
          retention-days: 7

  slow-tests:
    if: github.ref == 'refs/heads/main' && !github.event.repository.fork
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ env.NIGHTLY_PYTHON }}
      - run: pip install --constraint constraints.txt nox
      - run: nox -s tests -- -m slow
      - run: nox -s prove -- pad fixed_faults
        if: ${{ !cancelled() }}

  hunt:
    if: github.ref == 'refs/heads/main' && !github.event.repository.fork
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ env.NIGHTLY_PYTHON }}
      - run: pip install --constraint constraints.txt nox
      - uses: actions/cache/restore@v6
        with:
          path: hunt
          key: hunt-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: hunt-
      - name: Hunt with a new seed, and the last night as the baseline
        run: |
          baseline=()
          if [ -d hunt ]; then mv hunt last && baseline=(--baseline last); fi
          nox -s fuzz -- --budget 1800 --seed "$GITHUB_RUN_ID" --out hunt "${baseline[@]}"
      - uses: actions/cache/save@v6
        if: ${{ !cancelled() && hashFiles('hunt/run.json') != '' }}
        with:
          path: hunt
          key: hunt-${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: hunt
          path: hunt

  execute:
    needs: pack
    runs-on: [self-hosted, linux, gpu]
    timeout-minutes: 300
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
          clean: false # keeps the environment in .nox
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ env.NIGHTLY_PYTHON }}
      - run: pip install --constraint constraints.txt nox
      - uses: actions/download-artifact@v8
        with:
          name: bundle
      - uses: actions/cache/restore@v6
        with:
          path: results
          key: history-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: history-
      - name: Take the last finished night as the baseline
        run: |
          echo "OUT=results/$(date -u +%Y%m%d-%H%M%S)" >> "$GITHUB_ENV"
          last=$(grep -ls '"finished": true' results/*/run.json | tail -n 1)
          echo "BASELINE=${last%/run.json}" >> "$GITHUB_ENV"
      - run: nox -s nightly -- nightly.farm --out "$OUT" ${BASELINE:+--baseline "$BASELINE"}
      - name: Time the compilers against the last good releases
        run: |
          if [ -d results/last/good ]; then
            nox -s bench -- --against results/last/good --json "$OUT/bench.json"
          fi
          mkdir -p results/last/good/ && cp "$OUT/run.json" results/last/good/
      - uses: actions/cache/save@v6
        if: ${{ !cancelled() }}
        with:
          path: results
          key: history-${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: nightly
          path: ${{ env.OUT }}

  publish:
    needs: execute
    # Only on request: a Pages site is usually public, even if the repository is private.
    if: ${{ vars.FARM_PUBLISH_REPORT == 'true' && !cancelled() && needs.execute.result != 'skipped' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.pages.outputs.page_url }}
    steps:
      - uses: actions/download-artifact@v8
        with:
          name: nightly
          path: run
      - run: mkdir site && cp run/report.html site/index.html
      - uses: actions/upload-pages-artifact@v5
        with:
          path: site
      - id: pages
        uses: actions/deploy-pages@v5
