# Add to .gitlab-ci.yml, and set these variables:
#   BENCHD_URL, and BENCHD_TOKEN (masked; scope: submit)
#   BENCHD_SOURCE, which is what pip installs: your wheel of benchd, or git+URL
#   GITLAB_TOKEN (masked), a project access token (role: Reporter; scope: api), since a job's own cannot write notes
.benchd:
  image: python:3.12
  variables:
    SUITE: suite.json
    RUNNER_SCRIPT_TIMEOUT: 50m # Below the job's limit, so that after_script still runs.
  before_script:
    - apt-get update -qq && apt-get install -qq jq
    - pip install "$BENCHD_SOURCE"
  after_script:
    - &download |
      if id=$(jq --exit-status --raw-output .id benchd.json) && [ -n "$id" ]; then
        for each in junit:xml markdown:md html:html; do
          curl --silent --show-error --fail --header "Authorization: Bearer ${BENCHD_TOKEN:-}" \
            --output "benchd.${each#*:}" "$BENCHD_URL/suites/$id?format=${each%:*}" || rm -f "benchd.${each#*:}"
        done
      fi
  artifacts:
    when: always
    paths: [benchd.html]
    reports:
      junit: benchd.xml

record main:
  extends: .benchd
  resource_group: benchd-main
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  script:
    - benchd suite "$SUITE" --server "${BENCHD_URL:?}" --tag branch=main --tag "commit=$CI_COMMIT_SHA" --json > benchd.json

compare with main:
  extends: .benchd
  interruptible: true # A new push cancels the older run.
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  script:
    - >-
      benchd suite "$SUITE" --server "${BENCHD_URL:?}" --baseline-latest branch=main --allow-missing-baseline
      --tag "request=$CI_MERGE_REQUEST_IID" --tag "commit=$CI_COMMIT_SHA" --json > benchd.json
  # It runs after a failure too, so that an older pass does not stay in the note.
  after_script:
    - *download
    - |
      [ "$CI_JOB_STATUS" != canceled ] || exit 0
      marker="<!-- benchd: $SUITE -->"
      api() {
        curl --silent --show-error --fail --header "Authorization: Bearer $GITLAB_TOKEN" "$@"
      }

      # The error stays in the log, since secrets are hidden there and not in a note.
      [ -s benchd.md ] || printf '## benchd: error\n\nCommit %s has no result. [The log](%s) gives the cause.\n' \
        "$CI_COMMIT_SHA" "$CI_JOB_URL" > benchd.md

      author=$(api "$CI_API_V4_URL/user")
      method=POST url="$CI_API_V4_URL/projects/$CI_MERGE_REQUEST_PROJECT_ID/merge_requests/$CI_MERGE_REQUEST_IID/notes" page=0
      while [ "$method" = POST ]; do
        page=$((page + 1))
        notes=$(api "$url?per_page=100&page=$page")
        [ "$(jq length <<< "$notes")" -gt 0 ] || break
        id=$(jq --arg marker "$marker" --argjson author "$author" \
          'first(.[] | select(.author.id == $author.id and (.body | startswith($marker))) | .id)' <<< "$notes")
        [ -z "$id" ] || method=PUT url="$url/$id"
      done
      jq --raw-input --slurp --arg marker "$marker" '{body: ($marker + "\n" + .)}' benchd.md |
        api --request "$method" --header "Content-Type: application/json" --data-binary @- --output /dev/null "$url"
