#!/bin/sh
# gate.sh BASE CANDIDATE: prints the comparison as Markdown, and fails unless it passed.
# It needs curl 7.76 and jq, and reads BENCHD_URL and BENCHD_TOKEN.
set -eu

api() {
  curl --silent --show-error --fail-with-body --header "Authorization: Bearer ${BENCHD_TOKEN:-}" "$@"
}

job=$(api --form "baseline=@$1" --form "candidate=@$2" --form 'job={"kind": "compare", "threshold_pct": 2}' \
  "$BENCHD_URL/jobs") || { echo "$job" >&2; exit 2; }
report="$BENCHD_URL/reports/$(printf %s "$job" | jq --raw-output .id)"
api "$report?wait=3600&format=markdown"
api --output /dev/null "$report/gate"
