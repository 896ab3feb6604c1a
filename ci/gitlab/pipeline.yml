# dagship's pipeline for GitLab. One file with no nested include, so that `include: remote` works.
spec:
  inputs:
    kit_url:
      default: ""
      description: Git URL of dagship. Leave it empty if job_image has dagship.
    kit_ref:
      default: main
      description: Its tag, branch or commit. Use the one that this file is included from.
    job_image:
      default: python:3.12.11-bookworm
      description: An image with Python and git, or the kit's own job image.
    kaniko_image:
      default: ghcr.io/osscontainertools/kaniko:v1.29.2-debug
      description: A kaniko image that has busybox.
    project_dir:
      default: .
      description: The project's folder in the repository.
    name:
      default: dagship
      regex: ^[a-z][a-z0-9-]*$
      description: Starts every job's name. Give each project of a repository its own.
    dev_env:
      default: dev
      regex: ^[A-Za-z0-9_-]+$
      description: Reviews run in this environment, and the default branch deploys to it.
    prod_env:
      default: ""
      regex: ^[A-Za-z0-9_-]*$
      description: A protected tag or a manual approval deploys to this one. Empty for none.
    dbt_version:
      default: "1.11"
      description: Installed with the project's adapter, unless dbt.yml names one. Empty to use job_image's own dbt.
    runner_tags:
      type: array
      default: []
      description: Tags of the runners to use.
    stage:
      default: test
      description: The stage that holds all the jobs. They order themselves.
---
# GitLab's schema allows no empty `tags`. With no tags these two keys are one, and the later wins.
".$[[ inputs.name ]]:runner:$[[ inputs.runner_tags ]]:":
  tags: $[[ inputs.runner_tags ]]
".$[[ inputs.name ]]:runner:[]:":
  variables: {}

.$[[ inputs.name ]]:job:
  extends: ".$[[ inputs.name ]]:runner:$[[ inputs.runner_tags ]]:"
  stage: $[[ inputs.stage ]]
  image: $[[ inputs.job_image ]]
  variables:
    DAGSHIP_KIT_URL: $[[ inputs.kit_url ]]
    DAGSHIP_KIT_REF: $[[ inputs.kit_ref ]]
    DAGSHIP_DIR: $[[ inputs.project_dir ]]
    DAGSHIP_DBT_VERSION: $[[ inputs.dbt_version ]]
    DAGSHIP_ENV: $[[ inputs.dev_env ]]
    DAGSHIP_PROD_ENV: $[[ inputs.prod_env ]]
    # Variables scoped to this GitLab environment give the job its identity.
    DAGSHIP_SCOPE: review/$[[ inputs.name ]]-$CI_COMMIT_SHORT_SHA
  before_script:
    - |
      if [ -n "$DAGSHIP_KIT_URL" ]; then
        kit="$PWD/.dagship"
        git init --quiet "$kit/source"
        git -C "$kit/source" fetch --quiet --depth 1 -- "$DAGSHIP_KIT_URL" "$DAGSHIP_KIT_REF"
        git -C "$kit/source" checkout --quiet FETCH_HEAD
        sh "$kit/source/ci/install.sh" "$kit/venv"
        echo '*' > "$kit/.gitignore"
        dagship() { "$kit/venv/bin/dagship" "$@"; }
      elif ! command -v dagship > /dev/null; then
        echo "job_image has no dagship. Set the input kit_url." >&2
        exit 2
      fi
    - cd "$DAGSHIP_DIR"
    - |
      if { [ -e workflow_settings.yaml ] || [ -e dataform.json ]; } && ! command -v npm > /dev/null; then
        apt-get update -qq && apt-get install -qq --yes --no-install-recommends nodejs npm > /dev/null
      fi

.$[[ inputs.name ]]:signed-in:
  id_tokens:
    DAGSHIP_ID_TOKEN:
      aud: dagship

# A merge request has only its review's identity. The default branch has the environment's.
.$[[ inputs.name ]]:dev:
  extends: .$[[ inputs.name ]]:job
  environment:
    name: $DAGSHIP_SCOPE
    action: prepare
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
      variables:
        DAGSHIP_SCOPE: review/$[[ inputs.name ]]-$CI_MERGE_REQUEST_IID
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
      variables:
        DAGSHIP_SCOPE: $[[ inputs.dev_env ]]

.$[[ inputs.name ]]:prod:
  extends: .$[[ inputs.name ]]:job
  variables:
    DAGSHIP_ENV: $[[ inputs.prod_env ]]
  environment:
    name: $DAGSHIP_ENV
    action: prepare
  rules:
    - if: $DAGSHIP_PROD_ENV == "" || $CI_PIPELINE_SOURCE == "merge_request_event"
      when: never
    - if: $CI_COMMIT_TAG && $CI_COMMIT_REF_PROTECTED == "true"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH

.$[[ inputs.name ]]:kaniko:
  extends: .$[[ inputs.name ]]:signed-in
  image:
    name: $[[ inputs.kaniko_image ]]
    entrypoint: [""]
  variables:
    GIT_STRATEGY: none
  before_script: []
  script:
    - sh "$DAGSHIP_DIR/build/$DAGSHIP_ENV/image/kaniko.sh"

.$[[ inputs.name ]]:deploy:
  extends: .$[[ inputs.name ]]:signed-in
  interruptible: false
  script:
    - dagship deploy --env "$DAGSHIP_ENV"

$[[ inputs.name ]]:validate:
  extends: .$[[ inputs.name ]]:dev
  needs: []
  script:
    - dagship validate --env "$DAGSHIP_ENV"
  artifacts:
    when: always
    paths: ["$[[ inputs.project_dir ]]/build/$[[ inputs.dev_env ]]/reports/"]
    reports:
      junit: $[[ inputs.project_dir ]]/build/$[[ inputs.dev_env ]]/reports/validate.junit.xml
      codequality: $[[ inputs.project_dir ]]/build/$[[ inputs.dev_env ]]/reports/validate.quality.json
    expire_in: 1 week

$[[ inputs.name ]]:compile:
  extends: .$[[ inputs.name ]]:dev
  needs: ["$[[ inputs.name ]]:validate"]
  script:
    - dagship compile --env "$DAGSHIP_ENV"
  artifacts:
    when: always
    paths: ["$[[ inputs.project_dir ]]/build/$[[ inputs.dev_env ]]/reports/", "$[[ inputs.project_dir ]]/build/$[[ inputs.dev_env ]]/engine/"]
    reports:
      junit: $[[ inputs.project_dir ]]/build/$[[ inputs.dev_env ]]/reports/compile.junit.xml
      codequality: $[[ inputs.project_dir ]]/build/$[[ inputs.dev_env ]]/reports/compile.quality.json
    expire_in: 1 week

$[[ inputs.name ]]:test:
  extends: [".$[[ inputs.name ]]:job", ".$[[ inputs.name ]]:signed-in"]
  needs: ["$[[ inputs.name ]]:compile"]
  resource_group: $[[ inputs.name ]]-review-$CI_MERGE_REQUEST_IID
  environment:
    name: review/$[[ inputs.name ]]-$CI_MERGE_REQUEST_IID
    on_stop: $[[ inputs.name ]]:teardown
  rules:
    # A fork has no credentials for the warehouse.
    - if: $CI_PIPELINE_SOURCE == "merge_request_event" && $CI_MERGE_REQUEST_SOURCE_PROJECT_ID == $CI_MERGE_REQUEST_PROJECT_ID
  script:
    - dagship test --env "$DAGSHIP_ENV" --review "$CI_MERGE_REQUEST_IID"
  artifacts:
    when: always
    paths: ["$[[ inputs.project_dir ]]/build/$[[ inputs.dev_env ]]/reports/"]
    reports:
      junit: $[[ inputs.project_dir ]]/build/$[[ inputs.dev_env ]]/reports/test.junit.xml
      codequality: $[[ inputs.project_dir ]]/build/$[[ inputs.dev_env ]]/reports/test.quality.json
    expire_in: 1 week

$[[ inputs.name ]]:teardown:
  extends: [".$[[ inputs.name ]]:job", ".$[[ inputs.name ]]:signed-in"]
  needs: []
  resource_group: $[[ inputs.name ]]-review-$CI_MERGE_REQUEST_IID
  environment:
    name: review/$[[ inputs.name ]]-$CI_MERGE_REQUEST_IID
    action: stop
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event" && $CI_MERGE_REQUEST_SOURCE_PROJECT_ID == $CI_MERGE_REQUEST_PROJECT_ID
      when: manual
      allow_failure: true
  script:
    - dagship teardown --env "$DAGSHIP_ENV" --review "$CI_MERGE_REQUEST_IID"

# What was merged may differ from what was reviewed, so the commit gets a review of its own.
$[[ inputs.name ]]:test-commit:
  extends: [".$[[ inputs.name ]]:job", ".$[[ inputs.name ]]:signed-in"]
  needs: ["$[[ inputs.name ]]:compile"]
  resource_group: $[[ inputs.name ]]-review-$CI_COMMIT_SHORT_SHA
  environment:
    name: review/$[[ inputs.name ]]-commit
    action: prepare
  rules:
    - if: $CI_PIPELINE_SOURCE != "merge_request_event" && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  script:
    - dagship test --env "$DAGSHIP_ENV" --review "$CI_COMMIT_SHORT_SHA" || code=$?
    - dagship teardown --env "$DAGSHIP_ENV" --review "$CI_COMMIT_SHORT_SHA"
    - exit "${code:-0}"
  artifacts:
    when: always
    paths: ["$[[ inputs.project_dir ]]/build/$[[ inputs.dev_env ]]/reports/"]
    reports:
      junit: $[[ inputs.project_dir ]]/build/$[[ inputs.dev_env ]]/reports/test.junit.xml
      codequality: $[[ inputs.project_dir ]]/build/$[[ inputs.dev_env ]]/reports/test.quality.json
    expire_in: 1 week

$[[ inputs.name ]]:dry-run:
  extends: [".$[[ inputs.name ]]:job", ".$[[ inputs.name ]]:signed-in"]
  needs: ["$[[ inputs.name ]]:compile"]
  resource_group: $[[ inputs.name ]]-dry-run-$CI_COMMIT_REF_SLUG
  environment:
    name: review/$[[ inputs.name ]]-commit
    action: prepare
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event" && $CI_MERGE_REQUEST_SOURCE_PROJECT_ID == $CI_MERGE_REQUEST_PROJECT_ID
    - if: $CI_PIPELINE_SOURCE != "merge_request_event" && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  script:
    - dagship dry-run --env "$DAGSHIP_ENV"
  artifacts:
    when: always
    paths: ["$[[ inputs.project_dir ]]/build/$[[ inputs.dev_env ]]/reports/"]
    reports:
      junit: $[[ inputs.project_dir ]]/build/$[[ inputs.dev_env ]]/reports/dry-run.junit.xml
      codequality: $[[ inputs.project_dir ]]/build/$[[ inputs.dev_env ]]/reports/dry-run.quality.json
    expire_in: 1 week

$[[ inputs.name ]]:image:
  extends: [".$[[ inputs.name ]]:dev", ".$[[ inputs.name ]]:signed-in"]
  needs: ["$[[ inputs.name ]]:compile"]
  script:
    - dagship image --env "$DAGSHIP_ENV" --builder kaniko
  artifacts:
    when: always
    paths: ["$[[ inputs.project_dir ]]/build/$[[ inputs.dev_env ]]/reports/", "$[[ inputs.project_dir ]]/build/$[[ inputs.dev_env ]]/image/"]
    reports:
      junit: $[[ inputs.project_dir ]]/build/$[[ inputs.dev_env ]]/reports/image.junit.xml
      codequality: $[[ inputs.project_dir ]]/build/$[[ inputs.dev_env ]]/reports/image.quality.json
    expire_in: 1 week

$[[ inputs.name ]]:kaniko:
  extends: [".$[[ inputs.name ]]:dev", ".$[[ inputs.name ]]:kaniko"]
  needs: ["$[[ inputs.name ]]:image"]
  artifacts:
    paths: ["$[[ inputs.project_dir ]]/build/$[[ inputs.dev_env ]]/image/built"]
    expire_in: 1 week

$[[ inputs.name ]]:verify:
  extends: .$[[ inputs.name ]]:dev
  needs: ["$[[ inputs.name ]]:compile"]
  script:
    - dagship verify --env "$DAGSHIP_ENV"
  artifacts:
    when: always
    paths: ["$[[ inputs.project_dir ]]/build/$[[ inputs.dev_env ]]/reports/"]
    reports:
      junit: $[[ inputs.project_dir ]]/build/$[[ inputs.dev_env ]]/reports/verify.junit.xml
      codequality: $[[ inputs.project_dir ]]/build/$[[ inputs.dev_env ]]/reports/verify.quality.json
    expire_in: 1 week

# Runs whatever happened before it, so that the comment tells of failures too.
$[[ inputs.name ]]:plan:
  extends: [".$[[ inputs.name ]]:job", ".$[[ inputs.name ]]:signed-in"]
  needs:
    - $[[ inputs.name ]]:validate
    - $[[ inputs.name ]]:compile
    - {job: "$[[ inputs.name ]]:test", optional: true}
    - {job: "$[[ inputs.name ]]:dry-run", optional: true}
    - $[[ inputs.name ]]:image
    - $[[ inputs.name ]]:kaniko
    - $[[ inputs.name ]]:verify
  environment:
    name: review/$[[ inputs.name ]]-$CI_MERGE_REQUEST_IID
    action: prepare
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
      when: always
  script:
    - build="build/$DAGSHIP_ENV"
    - |
      if [ "$CI_MERGE_REQUEST_SOURCE_PROJECT_ID" = "$CI_MERGE_REQUEST_PROJECT_ID" ] && [ -e "$build/reports/verify.json" ]; then
        dagship plan --env "$DAGSHIP_ENV" || code=$?
      fi
    - if [ -e "$build/image/kaniko.sh" ] && [ ! -e "$build/image/built" ]; then failed="--failed=image"; fi
    - dagship report --env "$DAGSHIP_ENV" ${failed:-}
    - exit "${code:-0}"
  artifacts:
    when: always
    paths:
      - $[[ inputs.project_dir ]]/build/$[[ inputs.dev_env ]]/plan.*
      - $[[ inputs.project_dir ]]/build/$[[ inputs.dev_env ]]/reports/comment.md

$[[ inputs.name ]]:deploy:
  extends: [".$[[ inputs.name ]]:job", ".$[[ inputs.name ]]:deploy"]
  needs:
    - $[[ inputs.name ]]:compile
    - $[[ inputs.name ]]:test-commit
    - $[[ inputs.name ]]:dry-run
    - $[[ inputs.name ]]:kaniko
    - $[[ inputs.name ]]:verify
  resource_group: $[[ inputs.name ]]-$[[ inputs.dev_env ]]
  environment:
    name: $[[ inputs.dev_env ]]
  rules:
    - if: $CI_PIPELINE_SOURCE != "merge_request_event" && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  artifacts:
    when: always
    paths: ["$[[ inputs.project_dir ]]/build/$[[ inputs.dev_env ]]/plan.*"]

$[[ inputs.name ]]:publish:
  extends: [".$[[ inputs.name ]]:job", ".$[[ inputs.name ]]:signed-in"]
  needs:
    - $[[ inputs.name ]]:deploy
    - $[[ inputs.name ]]:compile
    - $[[ inputs.name ]]:test-commit
  resource_group: $[[ inputs.name ]]-publish-$[[ inputs.dev_env ]]
  environment:
    name: $[[ inputs.dev_env ]]
    action: access
  variables:
    DAGSHIP_ENV: $[[ inputs.dev_env ]]
    DAGSHIP_EXTRAS: all
  rules:
    - if: $CI_PIPELINE_SOURCE != "merge_request_event" && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
      exists: ["**/config/*/{publish,datahub,bi}.{yml,yaml}"]
  script:
    - dagship publish --env "$DAGSHIP_ENV"

$[[ inputs.name ]]:prod:compile:
  extends: .$[[ inputs.name ]]:prod
  needs:
    - job: $[[ inputs.name ]]:deploy
      optional: true
      artifacts: false
  script:
    - dagship validate --env "$DAGSHIP_ENV"
    - dagship compile --env "$DAGSHIP_ENV"
  artifacts:
    paths: ["$[[ inputs.project_dir ]]/build/$[[ inputs.prod_env ]]/engine/"]
    expire_in: 1 week

$[[ inputs.name ]]:prod:image:
  extends: [".$[[ inputs.name ]]:prod", ".$[[ inputs.name ]]:signed-in"]
  needs: ["$[[ inputs.name ]]:prod:compile"]
  script:
    - dagship image --env "$DAGSHIP_ENV" --builder kaniko
  artifacts:
    paths: ["$[[ inputs.project_dir ]]/build/$[[ inputs.prod_env ]]/image/"]
    expire_in: 1 week

$[[ inputs.name ]]:prod:kaniko:
  extends: [".$[[ inputs.name ]]:prod", ".$[[ inputs.name ]]:kaniko"]
  needs: ["$[[ inputs.name ]]:prod:image"]

$[[ inputs.name ]]:prod:verify:
  extends: .$[[ inputs.name ]]:prod
  needs: ["$[[ inputs.name ]]:prod:compile"]
  script:
    - dagship verify --env "$DAGSHIP_ENV"

$[[ inputs.name ]]:prod:deploy:
  extends: [".$[[ inputs.name ]]:prod", ".$[[ inputs.name ]]:deploy"]
  needs:
    - $[[ inputs.name ]]:prod:compile
    - $[[ inputs.name ]]:prod:kaniko
    - $[[ inputs.name ]]:prod:verify
  resource_group: $[[ inputs.name ]]-$[[ inputs.prod_env ]]
  environment:
    action: start
  rules:
    - if: $DAGSHIP_PROD_ENV == "" || $CI_PIPELINE_SOURCE == "merge_request_event"
      when: never
    - if: $CI_COMMIT_TAG && $CI_COMMIT_REF_PROTECTED == "true"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
      when: manual
      allow_failure: true
  artifacts:
    when: always
    paths: ["$[[ inputs.project_dir ]]/build/$[[ inputs.prod_env ]]/plan.*"]

$[[ inputs.name ]]:prod:publish:
  extends: [".$[[ inputs.name ]]:job", ".$[[ inputs.name ]]:signed-in"]
  needs:
    - $[[ inputs.name ]]:prod:deploy
    - $[[ inputs.name ]]:prod:compile
  resource_group: $[[ inputs.name ]]-publish-$[[ inputs.prod_env ]]
  environment:
    name: $[[ inputs.prod_env ]]
    action: access
  variables:
    DAGSHIP_ENV: $[[ inputs.prod_env ]]
    DAGSHIP_EXTRAS: all
  rules:
    - if: $DAGSHIP_PROD_ENV == "" || $CI_PIPELINE_SOURCE == "merge_request_event"
      when: never
    - if: $CI_COMMIT_TAG && $CI_COMMIT_REF_PROTECTED == "true"
      exists: ["**/config/*/{publish,datahub,bi}.{yml,yaml}"]
    # Manual like the deploy before it, which is allowed to fail and so holds nothing back.
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
      exists: ["**/config/*/{publish,datahub,bi}.{yml,yaml}"]
      when: manual
      allow_failure: true
  script:
    - dagship publish --env "$DAGSHIP_ENV"
