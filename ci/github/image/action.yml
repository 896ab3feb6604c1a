name: dagship image
description: Prepares the image's context, then builds it in kaniko's own container.
inputs:
  kaniko_image:
    description: A kaniko image that has busybox.
    required: true
runs:
  using: composite
  steps:
    - uses: ./.dagship/source/ci/github/stage
      env:
        DAGSHIP_KANIKO_AUTH_FILE: ${{ runner.temp }}/kaniko/config.json
      with:
        commands: image --builder kaniko
    - shell: bash
      env:
        KANIKO_IMAGE: ${{ inputs.kaniko_image }}
        AUTH: ${{ runner.temp }}/kaniko
      run: |
        trap 'rm -rf "$AUTH"' EXIT
        folder="$PWD/$DAGSHIP_DIR/build/$DAGSHIP_ENV/image"
        mkdir -p "$AUTH"
        if ! docker run --rm --volume "$folder:/workspace" --volume "$AUTH:/kaniko/.docker:ro" \
          --entrypoint /busybox/sh "$KANIKO_IMAGE" /workspace/kaniko.sh; then
          mkdir -p "$folder/../reports"
          touch "$folder/../reports/kaniko-failed"
          exit 1
        fi
