# Copy into .gitlab-ci.yml, and name your own model and files.
# Set the CI/CD variables REPLAYGATE_SOURCE (a git URL) and OPENAI_API_KEY or ANTHROPIC_API_KEY.
replaygate:
  image: python:3.12
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
      changes:
        - "**/*{prompt,model,tool,schema,index}*"
        - "**/*{prompt,model,tool,schema,index}*/**/*"
        - replaygate.toml
        - golden/**/*
        - .gitlab-ci.yml
  variables:
    GIT_DEPTH: "0" # The suite and the thresholds are read from the base commit.
  before_script:
    - 'test -n "$REPLAYGATE_SOURCE" || { echo "Set REPLAYGATE_SOURCE to the git URL of replaygate."; exit 2; }'
    - pip install "replaygate @ git+${REPLAYGATE_SOURCE#git+}"
  script:
    - replaygate gate --prompt prompt.txt --base "$CI_MERGE_REQUEST_DIFF_BASE_SHA" --report report
  allow_failure:
    exit_codes: [4] # The verdict `flag` shows as a warning.
  artifacts:
    when: always
    expose_as: replaygate report
    paths: [report/]
    reports:
      junit: report/junit.xml
