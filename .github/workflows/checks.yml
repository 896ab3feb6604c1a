name: checks
on:
  pull_request:
  push:
    branches: [main]
    tags: ["v*"]
permissions: {}
concurrency:
  group: checks-${{ github.ref }}
  cancel-in-progress: true
jobs:
  checks:
    runs-on: ubuntu-latest
    container:
      image: mambaorg/micromamba:2.3.0-debian12-slim
      # buildah needs it, inside a container.
      options: --privileged --user root
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - run: bash .ci/run

  job-image:
    needs: checks
    runs-on: ubuntu-latest
    permissions:
      contents: read
      packages: write # the image goes to ghcr.io
    env:
      IMAGE: ghcr.io/${{ github.repository }}/job
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - run: docker build --file images/job/Dockerfile --tag job .
      - if: github.ref_type == 'tag'
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$TOKEN"
          docker tag job "${IMAGE,,}:$GITHUB_REF_NAME"
          docker push "${IMAGE,,}:$GITHUB_REF_NAME"

  # This builds the dbt runtime too. Only on pull requests, where nothing is deployed.
  example:
    if: github.event_name == 'pull_request'
    uses: ./.github/workflows/pipeline.yml
    permissions:
      contents: read
      id-token: write # asked for by the workflow; the example does not use it
      packages: write # likewise
      pull-requests: write # the comment
    strategy:
      matrix:
        example: [dbt, dataform]
    with:
      kit_url: ${{ github.server_url }}/${{ github.repository }}.git
      kit_ref: ${{ github.sha }}
      name: ${{ matrix.example }}
      project_dir: examples/${{ matrix.example }}
      dev_env: local
