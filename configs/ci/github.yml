# Save as .github/workflows/benchmark.yml. Set the variable BENCHD_URL and the secret BENCHD_TOKEN (scope: submit).
name: Benchmark
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
concurrency:
  # A new push cancels the pull request's older run. Runs on main take turns, so the newest is the baseline.
  group: benchmark-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}
env:
  BENCHD_URL: ${{ vars.BENCHD_URL }}
  BENCHD_SOURCE: ${{ vars.BENCHD_SOURCE }} # What pip installs: your wheel of benchd, or git+URL.
  SUITE: suite.json
jobs:
  record:
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          lfs: true
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install
        run: pip install "$BENCHD_SOURCE"
      - name: Record main
        env:
          BENCHD_TOKEN: ${{ secrets.BENCHD_TOKEN }}
        run: >-
          exec benchd suite "$SUITE" --server "${BENCHD_URL:?}" --tag branch=main --tag "commit=$GITHUB_SHA"
          --format markdown >> "$GITHUB_STEP_SUMMARY"

  compare:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pull-requests: write
    steps:
      - uses: actions/checkout@v4
        with:
          lfs: true
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install
        run: pip install "$BENCHD_SOURCE"
      - name: Compare with main
        timeout-minutes: 120
        env:
          BENCHD_TOKEN: ${{ secrets.BENCHD_TOKEN }}
        # With `exec`, benchd gets the signal of a cancelled run, and cancels its jobs.
        run: >-
          exec benchd suite "$SUITE" --server "${BENCHD_URL:?}" --baseline-latest branch=main --allow-missing-baseline
          --tag "ref=$GITHUB_REF" --tag "commit=$GITHUB_SHA" --format markdown > "$RUNNER_TEMP/benchd.md"
      - name: Comment
        # Also after a failure, so that an older pass does not stay. A fork's run may not write comments.
        if: ${{ !cancelled() && github.event.pull_request.head.repo.full_name == github.repository }}
        env:
          GITHUB_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
          AUTHOR: github-actions[bot]
        run: |
          report="$RUNNER_TEMP/benchd.md"
          marker="<!-- benchd: $SUITE -->"
          issues="$GITHUB_API_URL/repos/$GITHUB_REPOSITORY/issues"
          api() {
            curl --silent --show-error --fail --header "Authorization: Bearer $GITHUB_TOKEN" "$@"
          }

          # The error stays in the log, since secrets are hidden there and not in a comment.
          [ -s "$report" ] || printf '## benchd: error\n\nCommit %s has no result. [The log](%s) gives the cause.\n' \
            "$GITHUB_SHA" "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID" > "$report"
          cat "$report" >> "$GITHUB_STEP_SUMMARY"

          method=POST url="$issues/$NUMBER/comments" page=0
          while [ "$method" = POST ]; do
            page=$((page + 1))
            comments=$(api "$url?per_page=100&page=$page")
            [ "$(jq length <<< "$comments")" -gt 0 ] || break
            id=$(jq --arg marker "$marker" --arg author "$AUTHOR" \
              'first(.[] | select(.user.login == $author and (.body | startswith($marker))) | .id)' <<< "$comments")
            [ -z "$id" ] || method=PATCH url="$issues/comments/$id"
          done
          jq --raw-input --slurp --arg marker "$marker" '{body: ($marker + "\n" + .)}' "$report" |
            api --request "$method" --header "Content-Type: application/json" --data-binary @- --output /dev/null "$url"
