# Save as .github/workflows/benchmark.yml. Set the variable BENCHD_URL and the secret BENCHD_TOKEN (scope: submit).
name: Benchmark
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
env:
  BENCHD_URL: ${{ vars.BENCHD_URL }}
  BENCHD_TOKEN: ${{ secrets.BENCHD_TOKEN }}
  BENCHD_SOURCE: ${{ vars.BENCHD_SOURCE }} # What pip installs: your wheel of benchd, or git+URL.
  MODEL: model.tflite
jobs:
  benchmark:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install
        run: pip install "$BENCHD_SOURCE"
      - name: Record main
        if: github.event_name == 'push'
        run: benchd run "$MODEL" --tag branch=main --tag "commit=$GITHUB_SHA" --format markdown >> "$GITHUB_STEP_SUMMARY"
      - name: Compare with main
        if: github.event_name == 'pull_request'
        run: >-
          benchd compare "$MODEL" --baseline-latest branch=main --allow-missing-baseline
          --tag "ref=$GITHUB_REF" --tag "commit=$GITHUB_SHA" --format markdown >> "$GITHUB_STEP_SUMMARY"
