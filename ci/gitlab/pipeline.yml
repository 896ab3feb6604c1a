# dagship's pipeline for GitLab. It says when each job starts and under which identity; `dagship job` does the rest.
# It is one file with no nested include, so that `include: remote` works as well as `include: project`.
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
      description: The default branch deploys to this environment.
    # It has no regex, because GitLab before 18.1 refuses one beside an empty default.
    prod_env:
      default: ""
      description: A protected tag or a manual approval deploys to this one. Empty for none.
    review_env:
      default: ""
      description: Merge requests are reviewed in this environment, against its live release. Empty for dev_env.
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

# In the same way, an empty review_env gives dev_env.
".$[[ inputs.name ]]:reviewed-in:$[[ inputs.review_env ]]:":
  variables:
    DAGSHIP_ENV: $[[ inputs.review_env ]]
".$[[ inputs.name ]]:reviewed-in::":
  variables:
    DAGSHIP_ENV: $[[ inputs.dev_env ]]

.$[[ inputs.name ]]:job:
  extends: ".$[[ inputs.name ]]:runner:$[[ inputs.runner_tags ]]:"
  stage: $[[ inputs.stage ]]
  image: $[[ inputs.job_image ]]
  id_tokens:
    DAGSHIP_ID_TOKEN:
      aud: dagship
  # A job starts from nothing that a merge request could have left: it has no cache, and a new clone.
  cache: []
  variables:
    GIT_STRATEGY: clone
    # The whole history shows whether this commit contains the live one.
    GIT_DEPTH: "0"
    DAGSHIP_KIT_URL: $[[ inputs.kit_url ]]
    DAGSHIP_KIT_REF: $[[ inputs.kit_ref ]]
    DAGSHIP_DIR: $[[ inputs.project_dir ]]
    DAGSHIP_DBT_VERSION: $[[ inputs.dbt_version ]]
    DAGSHIP_ENV: $[[ inputs.dev_env ]]
    DAGSHIP_PROD_ENV: $[[ inputs.prod_env ]]
  before_script:
    # Cached installations are renewed for another Python, and every week, so that they follow new releases.
    - |
      export DAGSHIP_CACHE_DIR="${DAGSHIP_CACHE_DIR:-$PWD/.dagship/cache}" UV_CACHE_DIR="${UV_CACHE_DIR:-$PWD/.dagship/uv}"
      made_for="$(date +%G-%V) $(uname -m) $(python3 -c 'import sys; print(sys.version_info, sys.base_prefix)')"
      if [ -z "${CI_MERGE_REQUEST_IID:-}" ] || ! grep -sqxF "$made_for" .dagship/cache/tools/made-for; then
        rm -rf .dagship
        mkdir -p .dagship/cache/tools
        echo "$made_for" > .dagship/cache/tools/made-for
      fi
      echo '*' > .dagship/.gitignore
    # The job's own token is offered to this GitLab alone.
    - |
      if [ -n "$DAGSHIP_KIT_URL" ]; then
        login="credential.$CI_SERVER_URL.helper=!printf '%s\n' username=gitlab-ci-token \"password=\$CI_JOB_TOKEN\" #"
        if [ -n "${DAGSHIP_KIT_TOKEN:-}" ]; then
          login="credential.$DAGSHIP_KIT_URL.helper=!printf '%s\n' username=dagship \"password=\$DAGSHIP_KIT_TOKEN\" #"
        fi
        git init --quiet .dagship/source
        if ! GIT_TERMINAL_PROMPT=0 git -C .dagship/source -c "$login" fetch --quiet --depth 1 -- "$DAGSHIP_KIT_URL" "$DAGSHIP_KIT_REF"; then
          echo "Cannot fetch dagship. Check kit_url and kit_ref. If the kit is private, add this project to its job token allowlist, or set DAGSHIP_KIT_TOKEN." >&2
          exit 3
        fi
        git -C .dagship/source checkout --quiet FETCH_HEAD
        python=$(sh .dagship/source/ci/setup.sh)
        dagship() { "$python" -P -m dagship "$@"; }
      elif ! command -v dagship > /dev/null; then
        echo "job_image has no dagship. Set the input kit_url." >&2
        exit 2
      fi
    - |
      if { [ -e "$DAGSHIP_DIR/workflow_settings.yaml" ] || [ -e "$DAGSHIP_DIR/dataform.json" ]; } && ! command -v npm > /dev/null; then
        apt-get update -qq && apt-get install -qq --yes --no-install-recommends nodejs npm > /dev/null
      fi
  script:
    - dagship job "$DAGSHIP_JOB" --project-dir "$DAGSHIP_DIR" --env "$DAGSHIP_ENV"

# Variables scoped to a job's GitLab environment give it its identity. A merge request has only its review's.
.$[[ inputs.name ]]:merge-request:
  extends: [".$[[ inputs.name ]]:job", ".$[[ inputs.name ]]:reviewed-in:$[[ inputs.review_env ]]:"]
  variables:
    GIT_STRATEGY: fetch
  environment:
    name: review/$[[ inputs.name ]]-$CI_MERGE_REQUEST_IID
    action: prepare
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"

# Only the jobs of merge requests use a cache, and nothing that they make is ever deployed.
.$[[ inputs.name ]]:cached:
  cache:
    key: $[[ inputs.name ]]-tools
    paths: [.dagship/cache/tools]
    policy: pull
    when: always

.$[[ inputs.name ]]:dev:
  extends: .$[[ inputs.name ]]:job
  environment:
    name: $[[ inputs.dev_env ]]
    action: prepare
  rules:
    - if: $CI_PIPELINE_SOURCE != "merge_request_event" && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH

.$[[ inputs.name ]]:prod:
  extends: .$[[ inputs.name ]]:job
  variables:
    DAGSHIP_ENV: $[[ inputs.prod_env ]]
  environment:
    # The input itself may be empty, and GitLab refuses an empty name even where the rules leave the job out.
    name: $DAGSHIP_ENV
    action: prepare
  rules:
    - if: $DAGSHIP_PROD_ENV == "" || $CI_PIPELINE_SOURCE == "merge_request_event"
      when: never
    - if: $CI_COMMIT_TAG && $CI_COMMIT_REF_PROTECTED == "true"
    # gitlab-ci-local, which has no server version, cannot leave a job waiting for a manual one.
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH && $CI_SERVER_VERSION == null
      when: manual
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH

.$[[ inputs.name ]]:review:
  variables:
    DAGSHIP_JOB: review
  artifacts:
    when: always
    reports:
      junit: $[[ inputs.project_dir ]]/build/$DAGSHIP_ENV/reports/*.junit.xml
      codequality: $[[ inputs.project_dir ]]/build/$DAGSHIP_ENV/reports/quality.json
    expire_in: 1 week

.$[[ inputs.name ]]:build:
  variables:
    DAGSHIP_JOB: build
  artifacts:
    paths:
      - $[[ inputs.project_dir ]]/build/$DAGSHIP_ENV/engine/
      - $[[ inputs.project_dir ]]/build/$DAGSHIP_ENV/image/kaniko.sh
      - $[[ inputs.project_dir ]]/build/$DAGSHIP_ENV/image/context.tar
    expire_in: 1 week

.$[[ inputs.name ]]:kaniko:
  image:
    name: $[[ inputs.kaniko_image ]]
    entrypoint: [""]
  variables:
    GIT_STRATEGY: none
  before_script: []
  script:
    - sh "$DAGSHIP_DIR/build/$DAGSHIP_ENV/image/kaniko.sh"

.$[[ inputs.name ]]:deploy:
  interruptible: false
  variables:
    DAGSHIP_JOB: deploy
  environment:
    action: start
  artifacts:
    when: always
    paths: ["$[[ inputs.project_dir ]]/build/$DAGSHIP_ENV/plan.*"]

# A merge request. The first job posts the verdict, and the last adds to it whether the image builds.

$[[ inputs.name ]]:review:
  extends: [".$[[ inputs.name ]]:merge-request", ".$[[ inputs.name ]]:review", ".$[[ inputs.name ]]:cached"]
  needs: []
  resource_group: $[[ inputs.name ]]-review-$CI_MERGE_REQUEST_IID
  environment:
    action: start
    on_stop: $[[ inputs.name ]]:teardown
  cache:
    policy: pull-push
  artifacts:
    paths:
      - $[[ inputs.project_dir ]]/build/$DAGSHIP_ENV/reports/
      - $[[ inputs.project_dir ]]/build/$DAGSHIP_ENV/plan.*
      - $[[ inputs.project_dir ]]/build/$DAGSHIP_ENV/image/kaniko.sh
      - $[[ inputs.project_dir ]]/build/$DAGSHIP_ENV/image/context.tar
      - $[[ inputs.project_dir ]]/build/$DAGSHIP_ENV/image/built

$[[ inputs.name ]]:kaniko:
  extends: [".$[[ inputs.name ]]:merge-request", ".$[[ inputs.name ]]:kaniko"]
  needs: ["$[[ inputs.name ]]:review"]
  artifacts:
    paths: ["$[[ inputs.project_dir ]]/build/$DAGSHIP_ENV/image/built"]
    expire_in: 1 week

$[[ inputs.name ]]:report:
  extends: [".$[[ inputs.name ]]:merge-request", ".$[[ inputs.name ]]:cached"]
  needs: ["$[[ inputs.name ]]:review", "$[[ inputs.name ]]:kaniko"]
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
      when: always
  variables:
    DAGSHIP_JOB: report
  artifacts:
    paths: ["$[[ inputs.project_dir ]]/build/$DAGSHIP_ENV/reports/comment.md"]
    expire_in: 1 week

$[[ inputs.name ]]:teardown:
  extends: [".$[[ inputs.name ]]:merge-request", ".$[[ inputs.name ]]:cached"]
  needs: []
  resource_group: $[[ inputs.name ]]-review-$CI_MERGE_REQUEST_IID
  environment:
    action: stop
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
      when: manual
      allow_failure: true
  variables:
    DAGSHIP_JOB: teardown

# The default branch. What was merged may differ from what was reviewed, so the commit gets a review of its own.

$[[ inputs.name ]]:review-commit:
  extends: [".$[[ inputs.name ]]:dev", ".$[[ inputs.name ]]:review"]
  needs: []
  resource_group: $[[ inputs.name ]]-review-$CI_COMMIT_SHORT_SHA
  environment:
    name: review/$[[ inputs.name ]]-commit
  artifacts:
    paths: ["$[[ inputs.project_dir ]]/build/$DAGSHIP_ENV/reports/"]

$[[ inputs.name ]]:build:
  extends: [".$[[ inputs.name ]]:dev", ".$[[ inputs.name ]]:build"]
  needs: []

$[[ inputs.name ]]:push:
  extends: [".$[[ inputs.name ]]:dev", ".$[[ inputs.name ]]:kaniko"]
  needs: ["$[[ inputs.name ]]:build"]

$[[ inputs.name ]]:deploy:
  extends: [".$[[ inputs.name ]]:dev", ".$[[ inputs.name ]]:deploy"]
  needs: ["$[[ inputs.name ]]:review-commit", "$[[ inputs.name ]]:build", "$[[ inputs.name ]]:push"]
  resource_group: $[[ inputs.name ]]-$[[ inputs.dev_env ]]

# Production. The manual job does no work itself, because a manual job either blocks the pipeline or fails unseen.
# The jobs after it run as the person who started it, so the author of a merge needs no right to deploy.

$[[ inputs.name ]]:prod:approve:
  extends: .$[[ inputs.name ]]:prod
  needs:
    - {job: "$[[ inputs.name ]]:deploy", artifacts: false}
  rules:
    - if: $DAGSHIP_PROD_ENV != "" && $CI_PIPELINE_SOURCE != "merge_request_event" && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
      when: manual
      allow_failure: true
  variables:
    GIT_STRATEGY: none
  before_script: []
  script:
    - echo "DAGSHIP_APPROVED=true" > approved.env
  artifacts:
    reports:
      dotenv: approved.env

.$[[ inputs.name ]]:approved:
  extends: .$[[ inputs.name ]]:prod
  needs:
    - {job: "$[[ inputs.name ]]:prod:approve", optional: true}
  script:
    # GitLab goes on after a manual job even if it was cancelled.
    - if [ -z "${CI_COMMIT_TAG:-}${DAGSHIP_APPROVED:-}" ]; then echo "The approval did not finish. Run it again." >&2; exit 4; fi
    - dagship job "$DAGSHIP_JOB" --project-dir "$DAGSHIP_DIR" --env "$DAGSHIP_ENV"

# Production's SQL, vars and live release are its own, so the commit is reviewed there too.
$[[ inputs.name ]]:prod:review:
  extends: [".$[[ inputs.name ]]:approved", ".$[[ inputs.name ]]:review"]
  resource_group: $[[ inputs.name ]]-prod-review-$CI_COMMIT_SHORT_SHA
  artifacts:
    paths: ["$[[ inputs.project_dir ]]/build/$DAGSHIP_ENV/reports/"]

$[[ inputs.name ]]:prod:build:
  extends: [".$[[ inputs.name ]]:approved", ".$[[ inputs.name ]]:build"]

$[[ inputs.name ]]:prod:push:
  extends: [".$[[ inputs.name ]]:prod", ".$[[ inputs.name ]]:kaniko"]
  needs: ["$[[ inputs.name ]]:prod:build"]

$[[ inputs.name ]]:prod:deploy:
  extends: [".$[[ inputs.name ]]:prod", ".$[[ inputs.name ]]:deploy"]
  needs: ["$[[ inputs.name ]]:prod:review", "$[[ inputs.name ]]:prod:build", "$[[ inputs.name ]]:prod:push"]
  resource_group: $[[ inputs.name ]]-$[[ inputs.prod_env ]]
