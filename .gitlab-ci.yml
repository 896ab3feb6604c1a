# The kit's own pipeline: its checks, its job image, and its template on the examples, which builds their runtimes.
workflow:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH || $CI_COMMIT_TAG

include:
  - local: ci/gitlab/pipeline.yml
    inputs: {kit_url: $CI_REPOSITORY_URL, kit_ref: $CI_COMMIT_SHA, name: dbt, project_dir: examples/dbt, dev_env: local}
  - local: ci/gitlab/pipeline.yml
    inputs: {kit_url: $CI_REPOSITORY_URL, kit_ref: $CI_COMMIT_SHA, name: dataform, project_dir: examples/dataform, dev_env: local}

checks:
  stage: test
  image:
    name: mambaorg/micromamba:2.3.0-debian12-slim
    docker: {user: root}
  script:
    - bash .ci/run

# dagship leans on the internals of dbt and Airflow. Give the project a weekly pipeline schedule, and this runs the full
# suite on each version that it supports. A version stands for the newest that starts with it.
matrix:
  extends: checks
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  timeout: 3h
  parallel:
    matrix:
      - {DAGSHIP_TEST_DBT: ["1.8", "1.9", "1.10", "1"], DAGSHIP_TEST_AIRFLOW: "3.3.1"}
      - {DAGSHIP_TEST_DBT: "1.11", DAGSHIP_TEST_AIRFLOW: "3"}
  script:
    - bash .ci/install && make test-full

job-image:
  stage: deploy
  image:
    name: ghcr.io/osscontainertools/kaniko:v1.29.2-debug
    entrypoint: [""]
  variables:
    PUSH: --no-push
  rules:
    - if: $CI_COMMIT_TAG
      variables:
        PUSH: --destination=$CI_REGISTRY_IMAGE/job:$CI_COMMIT_TAG
    - when: on_success
  script:
    - executor --context "$CI_PROJECT_DIR" --dockerfile images/job/Dockerfile "$PUSH"
