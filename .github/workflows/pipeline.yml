# dagship's pipeline for GitHub, as a reusable workflow. It says when each job starts and under which identity;
# `dagship job` does the rest. The repository's own secrets and variables are the reviews' identity. Those of the GitHub
# environments named dev_env and prod_env replace them in the jobs that deploy.
name: dagship pipeline
on:
  workflow_call:
    inputs:
      kit_url:
        type: string
        required: true
        description: Git URL of dagship.
      kit_ref:
        type: string
        default: main
        description: Its tag, branch or commit. Use the one that this workflow is called at.
      project_dir:
        type: string
        default: .
        description: The project's folder in the repository.
      name:
        type: string
        default: dagship
        description: Keeps two projects of one repository apart.
      dev_env:
        type: string
        default: dev
        description: The default branch deploys to this environment.
      prod_env:
        type: string
        default: ""
        description: A protected tag deploys to this one, and so does a run started by hand on the default branch.
      review_env:
        type: string
        default: ""
        description: Pull requests are reviewed in this environment, against its live release. Empty for dev_env.
      dbt_version:
        type: string
        default: "1.11"
        description: Installed with the project's adapter, unless dbt.yml names one. Empty to use the runner's own dbt.
      kaniko_image:
        type: string
        default: ghcr.io/osscontainertools/kaniko:v1.29.2-debug
        description: A kaniko image that has busybox.
      runner_labels:
        type: string
        default: '["ubuntu-latest"]'
        description: A JSON list.
      deploy_prod:
        type: boolean
        default: true
        description: Whether a run that was started by hand goes on to prod_env.
      adopt:
        type: boolean
        default: false
        description: The option --adopt of `dagship deploy`.
      replace:
        type: boolean
        default: false
        description: Its option --replace.
      allow_older:
        type: boolean
        default: false
        description: Its option --allow-older.
    secrets:
      DAGSHIP_VARIABLES:
        description: NAME=value lines, such as the warehouse's password and Airbyte's credentials.
      DAGSHIP_GOOGLE_KEY:
        description: A service account's key, where the keyless login is not set up.
      DAGSHIP_KIT_TOKEN:
        description: A token that can read kit_url, where the kit is private or internal.

permissions: {}

env:
  DAGSHIP_KIT_URL: ${{ inputs.kit_url }}
  DAGSHIP_KIT_REF: ${{ inputs.kit_ref }}
  DAGSHIP_DIR: ${{ inputs.project_dir }}
  DAGSHIP_ENV: ${{ github.event_name == 'pull_request' && inputs.review_env || inputs.dev_env }}
  DAGSHIP_PROD_ENV: ${{ inputs.prod_env }}
  DAGSHIP_DBT_VERSION: ${{ inputs.dbt_version }}
  DAGSHIP_ADOPT: ${{ inputs.adopt }}
  DAGSHIP_REPLACE: ${{ inputs.replace }}
  DAGSHIP_ALLOW_OLDER: ${{ inputs.allow_older }}
  # Every job starts with this, and cannot use the kit's actions before it. The workflow's own token is offered to this
  # GitHub alone. Cached installations are renewed for another Python or kit, and every week.
  FETCH_THE_KIT: |
    login="credential.$GITHUB_SERVER_URL.helper=!printf '%s\n' username=x-access-token \"password=\$GITHUB_TOKEN\" #"
    if [ -n "$DAGSHIP_KIT_TOKEN" ]; then
      login="credential.$DAGSHIP_KIT_URL.helper=!printf '%s\n' username=x-access-token \"password=\$DAGSHIP_KIT_TOKEN\" #"
    fi
    rm -rf .dagship
    git init --quiet .dagship/source
    echo '*' > .dagship/.gitignore
    if ! GIT_TERMINAL_PROMPT=0 git -C .dagship/source -c "$login" fetch --quiet --depth 1 -- "$DAGSHIP_KIT_URL" "$DAGSHIP_KIT_REF"; then
      echo "Cannot fetch dagship. Check kit_url and kit_ref. If the kit is private, set the secret DAGSHIP_KIT_TOKEN." >&2
      exit 3
    fi
    git -C .dagship/source checkout --quiet FETCH_HEAD
    python=$(python3 -c 'import sys; print(sys.version_info, sys.base_prefix)')
    made_for="$(date +%G-%V) $(uname -m) $python $(git -C .dagship/source rev-parse HEAD)"
    echo "made_for=$(echo "$made_for" | git hash-object --stdin)" >> "$GITHUB_OUTPUT"

jobs:
  # What was merged may differ from what was reviewed, so the default branch's commit gets a review of its own.
  review:
    if: (github.event_name == 'pull_request' && github.event.action != 'closed') || (!startsWith(github.event_name, 'pull_request') && github.ref_type == 'branch' && github.ref_name == github.event.repository.default_branch)
    runs-on: ${{ fromJSON(inputs.runner_labels) }}
    concurrency: ${{ inputs.name }}-review-${{ github.event.number || github.sha }}
    permissions:
      contents: read
      id-token: write # the keyless login to Google
      pull-requests: write # the comment
    env:
      DAGSHIP_VARIABLES: ${{ secrets.DAGSHIP_VARIABLES }}
      DAGSHIP_GOOGLE_KEY: ${{ secrets.DAGSHIP_GOOGLE_KEY }}
      DAGSHIP_GOOGLE_PROVIDER: ${{ vars.DAGSHIP_GOOGLE_PROVIDER }}
      DAGSHIP_GOOGLE_SERVICE_ACCOUNT: ${{ vars.DAGSHIP_GOOGLE_SERVICE_ACCOUNT }}
      GITHUB_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          # The whole history shows whether this commit contains the live one.
          fetch-depth: 0
      - name: Fetch the kit
        id: kit
        env:
          DAGSHIP_KIT_TOKEN: ${{ secrets.DAGSHIP_KIT_TOKEN }}
        run: eval "$FETCH_THE_KIT"
      # Only a pull request restores the cache. The default branch only saves it, so that a first push is warm too.
      - uses: actions/cache@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        with:
          path: .dagship/cache/tools
          key: ${{ inputs.name }}-tools-${{ steps.kit.outputs.made_for }}-${{ inputs.dbt_version }}-${{ hashFiles(format('{0}/config/**', inputs.project_dir), format('{0}/*.txt', inputs.project_dir)) }}
          restore-keys: ${{ inputs.name }}-tools-${{ steps.kit.outputs.made_for }}-
          lookup-only: ${{ github.event_name != 'pull_request' }}
      - uses: ./.dagship/source/ci/github/job
        with:
          job: review
      - uses: ./.dagship/source/ci/github/kaniko
        if: github.event_name == 'pull_request'
        with:
          kaniko_image: ${{ inputs.kaniko_image }}
      - uses: ./.dagship/source/ci/github/job
        if: ${{ !cancelled() && github.event_name == 'pull_request' && steps.kit.outcome == 'success' }}
        with:
          job: report
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        if: ${{ !cancelled() }}
        with:
          name: ${{ inputs.name }}.reports
          path: ${{ inputs.project_dir }}/build/${{ env.DAGSHIP_ENV }}/reports
          if-no-files-found: ignore
          overwrite: true
          retention-days: 7

  teardown:
    if: github.event_name == 'pull_request' && github.event.action == 'closed'
    runs-on: ${{ fromJSON(inputs.runner_labels) }}
    concurrency: ${{ inputs.name }}-review-${{ github.event.number }}
    permissions:
      contents: read
      id-token: write # the keyless login to Google
    env:
      DAGSHIP_VARIABLES: ${{ secrets.DAGSHIP_VARIABLES }}
      DAGSHIP_GOOGLE_KEY: ${{ secrets.DAGSHIP_GOOGLE_KEY }}
      DAGSHIP_GOOGLE_PROVIDER: ${{ vars.DAGSHIP_GOOGLE_PROVIDER }}
      DAGSHIP_GOOGLE_SERVICE_ACCOUNT: ${{ vars.DAGSHIP_GOOGLE_SERVICE_ACCOUNT }}
      GITHUB_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          # The commit outlives its branch.
          ref: ${{ github.event.pull_request.head.sha }}
      - name: Fetch the kit
        id: kit
        env:
          DAGSHIP_KIT_TOKEN: ${{ secrets.DAGSHIP_KIT_TOKEN }}
        run: eval "$FETCH_THE_KIT"
      - uses: ./.dagship/source/ci/github/job
        with:
          job: teardown

  deploy:
    needs: review
    if: github.event_name != 'pull_request'
    runs-on: ${{ fromJSON(inputs.runner_labels) }}
    environment: ${{ inputs.dev_env }}
    concurrency: ${{ inputs.name }}-deploy-${{ inputs.dev_env }}
    permissions:
      contents: read
      id-token: write # the keyless login to Google
      packages: write # for an image on ghcr.io
    env:
      DAGSHIP_VARIABLES: ${{ secrets.DAGSHIP_VARIABLES }}
      DAGSHIP_GOOGLE_KEY: ${{ secrets.DAGSHIP_GOOGLE_KEY }}
      DAGSHIP_GOOGLE_PROVIDER: ${{ vars.DAGSHIP_GOOGLE_PROVIDER }}
      DAGSHIP_GOOGLE_SERVICE_ACCOUNT: ${{ vars.DAGSHIP_GOOGLE_SERVICE_ACCOUNT }}
      GITHUB_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          # The whole history shows whether this commit contains the live one.
          fetch-depth: 0
      - name: Fetch the kit
        id: kit
        env:
          DAGSHIP_KIT_TOKEN: ${{ secrets.DAGSHIP_KIT_TOKEN }}
        run: eval "$FETCH_THE_KIT"
      - uses: ./.dagship/source/ci/github/job
        with:
          job: build
      - uses: ./.dagship/source/ci/github/kaniko
        with:
          kaniko_image: ${{ inputs.kaniko_image }}
      # DataHub is told the results of the review's tests.
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: ${{ inputs.name }}.reports
          path: ${{ inputs.project_dir }}/build/${{ inputs.dev_env }}/reports
          merge-multiple: true
      - uses: ./.dagship/source/ci/github/job
        with:
          job: deploy

  prod:
    needs: deploy
    if: >-
      !cancelled() && inputs.prod_env != '' &&
      ((github.ref_type == 'tag' && github.ref_protected) ||
      (github.event_name == 'workflow_dispatch' && inputs.deploy_prod && needs.deploy.result == 'success'))
    runs-on: ${{ fromJSON(inputs.runner_labels) }}
    environment: ${{ inputs.prod_env }}
    concurrency: ${{ inputs.name }}-deploy-${{ inputs.prod_env }}
    permissions:
      contents: read
      id-token: write # the keyless login to Google
      packages: write # for an image on ghcr.io
      pull-requests: read # to sweep the reviews of closed pull requests
    env:
      DAGSHIP_VARIABLES: ${{ secrets.DAGSHIP_VARIABLES }}
      DAGSHIP_GOOGLE_KEY: ${{ secrets.DAGSHIP_GOOGLE_KEY }}
      DAGSHIP_GOOGLE_PROVIDER: ${{ vars.DAGSHIP_GOOGLE_PROVIDER }}
      DAGSHIP_GOOGLE_SERVICE_ACCOUNT: ${{ vars.DAGSHIP_GOOGLE_SERVICE_ACCOUNT }}
      GITHUB_TOKEN: ${{ github.token }}
      DAGSHIP_ENV: ${{ inputs.prod_env }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          # The whole history shows whether this commit contains the live one.
          fetch-depth: 0
      - name: Fetch the kit
        id: kit
        env:
          DAGSHIP_KIT_TOKEN: ${{ secrets.DAGSHIP_KIT_TOKEN }}
        run: eval "$FETCH_THE_KIT"
      # Production's SQL, vars and live release are its own, so the commit is reviewed there too.
      - uses: ./.dagship/source/ci/github/job
        with:
          job: review
      - uses: ./.dagship/source/ci/github/job
        with:
          job: build
      - uses: ./.dagship/source/ci/github/kaniko
        with:
          kaniko_image: ${{ inputs.kaniko_image }}
      - uses: ./.dagship/source/ci/github/job
        with:
          job: deploy
