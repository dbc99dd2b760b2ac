# Add this job to .gitlab-ci.yml, and set JOULEDIFF_REPOSITORY to the address of joulediff's repository.
energy:
  image: rust:1
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    GIT_DEPTH: 0
    BUILD: make
    COMMAND: ./app input.txt
  # Clear it to upgrade joulediff.
  cache:
    key: joulediff
    paths: [.joulediff/]
    when: always
  before_script:
    - export PATH="$PWD/.joulediff/bin:$PATH"
    - command -v joulediff || cargo install --locked --git "$JOULEDIFF_REPOSITORY" --root .joulediff
  script:
    - >-
      joulediff compare "$COMMAND" --build "$BUILD" --rev "$CI_MERGE_REQUEST_DIFF_BASE_SHA" --rev HEAD
      --together --phases --fail-above 5 --out energy/result.db --overwrite --markdown energy/summary.md
  # An undecided gate shows as a warning.
  allow_failure:
    exit_codes: 3
  artifacts:
    when: always
    expose_as: Energy
    paths: [energy/]
