# Add to .gitlab-ci.yml. Set the variables BENCHD_URL, BENCHD_TOKEN (masked; scope: submit), and BENCHD_SOURCE,
# which is what pip installs: your wheel of benchd, or git+URL.
.benchd:
  image: python:3.12
  variables:
    MODEL: model.tflite
  before_script:
    - pip install "$BENCHD_SOURCE"
  artifacts:
    when: always
    reports:
      junit: benchd.xml

record main:
  extends: .benchd
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  script:
    - benchd run "$MODEL" --tag branch=main --tag "commit=$CI_COMMIT_SHA" --format junit > benchd.xml

compare with main:
  extends: .benchd
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  script:
    - >-
      benchd compare "$MODEL" --baseline-latest branch=main --allow-missing-baseline
      --tag "request=$CI_MERGE_REQUEST_IID" --tag "commit=$CI_COMMIT_SHA" --format junit > benchd.xml
