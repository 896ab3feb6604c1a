# dagship's pipeline for GitHub, as a reusable workflow. The repository's own secrets and variables are the reviews'
# identity; those of the GitHub environments named dev_env and prod_env replace them in the jobs that deploy.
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
        description: Reviews run in this environment, and the default branch deploys to it.
      prod_env:
        type: string
        default: ""
        description: A protected tag deploys to this one, and so does a run started by hand on the default branch.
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
    secrets:
      DAGSHIP_VARIABLES:
        description: NAME=value lines, such as the warehouse's password and Airbyte's credentials.
      DAGSHIP_GOOGLE_KEY:
        description: A service account's key, where the keyless login is not set up.

permissions: {}

env:
  DAGSHIP_KIT_URL: ${{ inputs.kit_url }}
  DAGSHIP_KIT_REF: ${{ inputs.kit_ref }}
  DAGSHIP_DIR: ${{ inputs.project_dir }}
  DAGSHIP_ENV: ${{ inputs.dev_env }}
  DAGSHIP_DBT_VERSION: ${{ inputs.dbt_version }}

jobs:
  compile:
    if: (github.event_name == 'pull_request' && github.event.action != 'closed') || (github.event_name != 'pull_request' && github.ref_type == 'branch' && github.ref_name == github.event.repository.default_branch)
    runs-on: ${{ fromJSON(inputs.runner_labels) }}
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Fetch the kit
        run: |
          git init --quiet .dagship/source
          git -C .dagship/source fetch --quiet --depth 1 -- "$DAGSHIP_KIT_URL" "$DAGSHIP_KIT_REF"
          git -C .dagship/source checkout --quiet FETCH_HEAD
      - uses: ./.dagship/source/ci/github/stage
        with:
          commands: |
            validate
            compile
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        if: ${{ !cancelled() }}
        with:
          name: ${{ inputs.name }}.engine
          path: ${{ inputs.project_dir }}/build/${{ inputs.dev_env }}/engine
          if-no-files-found: ignore
          overwrite: true
          retention-days: 7
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        if: ${{ !cancelled() }}
        with:
          name: ${{ inputs.name }}.reports-compile
          path: ${{ inputs.project_dir }}/build/${{ inputs.dev_env }}/reports
          if-no-files-found: ignore
          overwrite: true
          retention-days: 7

  check:
    needs: compile
    runs-on: ${{ fromJSON(inputs.runner_labels) }}
    strategy:
      fail-fast: false
      matrix:
        stage: [test, dry-run, image, verify]
    concurrency: ${{ inputs.name }}-${{ matrix.stage }}-${{ github.event.number || github.sha }}
    permissions:
      contents: read
      id-token: write # the keyless login to Google
    env:
      DAGSHIP_VARIABLES: ${{ secrets.DAGSHIP_VARIABLES }}
      DAGSHIP_GOOGLE_KEY: ${{ secrets.DAGSHIP_GOOGLE_KEY }}
      DAGSHIP_GOOGLE_PROVIDER: ${{ vars.DAGSHIP_GOOGLE_PROVIDER }}
      DAGSHIP_GOOGLE_SERVICE_ACCOUNT: ${{ vars.DAGSHIP_GOOGLE_SERVICE_ACCOUNT }}
      # A fork and Dependabot get no secrets.
      HAS_WAREHOUSE: ${{ github.event_name != 'pull_request' || (github.event.pull_request.head.repo.full_name == github.repository && github.event.pull_request.user.login != 'dependabot[bot]') }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Fetch the kit
        run: |
          git init --quiet .dagship/source
          git -C .dagship/source fetch --quiet --depth 1 -- "$DAGSHIP_KIT_URL" "$DAGSHIP_KIT_REF"
          git -C .dagship/source checkout --quiet FETCH_HEAD
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: ${{ inputs.name }}.engine
          path: ${{ inputs.project_dir }}/build/${{ inputs.dev_env }}/engine
          merge-multiple: true
      - uses: ./.dagship/source/ci/github/stage
        if: matrix.stage == 'test' && env.HAS_WAREHOUSE == 'true'
        with:
          commands: test --review ${{ github.event.number || github.sha }}
      - uses: ./.dagship/source/ci/github/stage
        if: always() && matrix.stage == 'test' && github.event_name != 'pull_request'
        with:
          commands: teardown --review ${{ github.sha }}
      - uses: ./.dagship/source/ci/github/stage
        if: matrix.stage == 'verify' || (matrix.stage == 'dry-run' && env.HAS_WAREHOUSE == 'true')
        with:
          commands: ${{ matrix.stage }}
      - uses: ./.dagship/source/ci/github/image
        if: matrix.stage == 'image' && github.event_name == 'pull_request'
        with:
          kaniko_image: ${{ inputs.kaniko_image }}
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        if: ${{ !cancelled() }}
        with:
          name: ${{ inputs.name }}.reports-${{ matrix.stage }}
          path: ${{ inputs.project_dir }}/build/${{ inputs.dev_env }}/reports
          if-no-files-found: ignore
          overwrite: true
          retention-days: 7

  plan:
    needs: [compile, check]
    if: ${{ !cancelled() && github.event_name == 'pull_request' && github.event.action != 'closed' }}
    runs-on: ${{ fromJSON(inputs.runner_labels) }}
    concurrency: ${{ inputs.name }}-plan-${{ github.event.number }}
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
      - name: Fetch the kit
        run: |
          git init --quiet .dagship/source
          git -C .dagship/source fetch --quiet --depth 1 -- "$DAGSHIP_KIT_URL" "$DAGSHIP_KIT_REF"
          git -C .dagship/source checkout --quiet FETCH_HEAD
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: ${{ inputs.name }}.engine
          path: ${{ inputs.project_dir }}/build/${{ inputs.dev_env }}/engine
          merge-multiple: true
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: ${{ inputs.name }}.reports-*
          path: ${{ inputs.project_dir }}/build/${{ inputs.dev_env }}/reports
          merge-multiple: true
      - uses: ./.dagship/source/ci/github/stage
        if: needs.compile.result == 'success' && github.event.pull_request.head.repo.full_name == github.repository && github.event.pull_request.user.login != 'dependabot[bot]'
        with:
          commands: plan
      - uses: ./.dagship/source/ci/github/stage
        if: ${{ !cancelled() }}
        with:
          commands: report ${{ hashFiles(format('{0}/build/{1}/reports/kaniko-failed', inputs.project_dir, inputs.dev_env)) != '' && '--failed=image' || '' }}

  teardown:
    if: github.event.action == 'closed' && github.event.pull_request.head.repo.full_name == github.repository && github.event.pull_request.user.login != 'dependabot[bot]'
    runs-on: ${{ fromJSON(inputs.runner_labels) }}
    concurrency: ${{ inputs.name }}-test-${{ github.event.number }}
    permissions:
      contents: read
      id-token: write # the keyless login to Google
    env:
      DAGSHIP_VARIABLES: ${{ secrets.DAGSHIP_VARIABLES }}
      DAGSHIP_GOOGLE_KEY: ${{ secrets.DAGSHIP_GOOGLE_KEY }}
      DAGSHIP_GOOGLE_PROVIDER: ${{ vars.DAGSHIP_GOOGLE_PROVIDER }}
      DAGSHIP_GOOGLE_SERVICE_ACCOUNT: ${{ vars.DAGSHIP_GOOGLE_SERVICE_ACCOUNT }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          # The commit outlives its branch.
          ref: ${{ github.event.pull_request.head.sha }}
      - name: Fetch the kit
        run: |
          git init --quiet .dagship/source
          git -C .dagship/source fetch --quiet --depth 1 -- "$DAGSHIP_KIT_URL" "$DAGSHIP_KIT_REF"
          git -C .dagship/source checkout --quiet FETCH_HEAD
      - uses: ./.dagship/source/ci/github/stage
        with:
          commands: teardown --review ${{ github.event.number }}

  deploy:
    needs: check
    if: github.event_name != 'pull_request' && github.ref_type == 'branch' && github.ref_name == github.event.repository.default_branch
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
      DAGSHIP_EXTRAS: all
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          # Enough history to tell an older commit from a newer one.
          fetch-depth: 100
      - name: Fetch the kit
        run: |
          git init --quiet .dagship/source
          git -C .dagship/source fetch --quiet --depth 1 -- "$DAGSHIP_KIT_URL" "$DAGSHIP_KIT_REF"
          git -C .dagship/source checkout --quiet FETCH_HEAD
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: ${{ inputs.name }}.engine
          path: ${{ inputs.project_dir }}/build/${{ inputs.dev_env }}/engine
          merge-multiple: true
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: ${{ inputs.name }}.reports-test
          path: ${{ inputs.project_dir }}/build/${{ inputs.dev_env }}/reports
          merge-multiple: true
      - uses: ./.dagship/source/ci/github/image
        with:
          kaniko_image: ${{ inputs.kaniko_image }}
      - uses: ./.dagship/source/ci/github/stage
        with:
          commands: deploy
      - uses: ./.dagship/source/ci/github/stage
        if: hashFiles(format('{0}/config/*/publish.y*ml', inputs.project_dir), format('{0}/config/*/datahub.y*ml', inputs.project_dir), format('{0}/config/*/bi.y*ml', inputs.project_dir)) != ''
        with:
          commands: publish

  prod:
    needs: deploy
    if: >-
      !cancelled() && inputs.prod_env != '' &&
      ((github.ref_type == 'tag' && github.ref_protected) ||
      (github.event_name == 'workflow_dispatch' && needs.deploy.result == 'success'))
    runs-on: ${{ fromJSON(inputs.runner_labels) }}
    environment: ${{ inputs.prod_env }}
    concurrency: ${{ inputs.name }}-deploy-${{ inputs.prod_env }}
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
      DAGSHIP_EXTRAS: all
      DAGSHIP_ENV: ${{ inputs.prod_env }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          # Enough history to tell an older commit from a newer one.
          fetch-depth: 100
      - name: Fetch the kit
        run: |
          git init --quiet .dagship/source
          git -C .dagship/source fetch --quiet --depth 1 -- "$DAGSHIP_KIT_URL" "$DAGSHIP_KIT_REF"
          git -C .dagship/source checkout --quiet FETCH_HEAD
      - uses: ./.dagship/source/ci/github/stage
        with:
          commands: |
            validate
            compile
            verify
      - uses: ./.dagship/source/ci/github/image
        with:
          kaniko_image: ${{ inputs.kaniko_image }}
      - uses: ./.dagship/source/ci/github/stage
        with:
          commands: deploy
      - uses: ./.dagship/source/ci/github/stage
        if: hashFiles(format('{0}/config/*/publish.y*ml', inputs.project_dir), format('{0}/config/*/datahub.y*ml', inputs.project_dir), format('{0}/config/*/bi.y*ml', inputs.project_dir)) != ''
        with:
          commands: publish
