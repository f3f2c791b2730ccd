#!/bin/sh
# suite.sh SUITE QUERY [FILE...]: runs a suite, prints it as Markdown, and fails unless it passed.
#   suite.sh suite.json 'tag=branch=main'
#   suite.sh suite.json 'baseline_latest=branch=main&allow_missing_baseline=true'
# It sends the files that SUITE names. Give others, such as ONNX weights, as paths from the folder of SUITE.
# It needs curl 7.76 and jq, and reads BENCHD_URL and BENCHD_TOKEN.
set -eu

api() {
  curl --silent --show-error --fail-with-body --header "Authorization: Bearer ${BENCHD_TOKEN:-}" "$@"
}

# A model that the build did not make must not pass on an earlier upload of that name.
suite=$(jq --compact-output '.uploads_by_name = false' "$1")
query=$2
cd "$(dirname "$1")"
shift 2
named=$(printf %s "$suite" | jq --raw-output 'del(.. | objects | (.name, .tags, .pool, .pools)) | .. | strings')
paths=$(printf '%s\n' "$named" "$@" | sort -u)

set --
while IFS= read -r path; do
  [ ! -f "$path" ] || set -- "$@" --form "$path=@\"$path\""
done <<END
$paths
END

answer=$(printf %s "$suite" | api --form 'suite=<-' "$@" "$BENCHD_URL/suites?$query") || { echo "$answer" >&2; exit 2; }
address="$BENCHD_URL/suites/$(printf %s "$answer" | jq --raw-output .id)"
api "$address?wait=3600&format=markdown"
api --output /dev/null "$address/gate"
