name: dagship stage
description: Runs dagship commands in order, installing the kit that holds this action if the job has not yet.
inputs:
  commands:
    description: One command a line, without `dagship`. DAGSHIP_DIR and DAGSHIP_ENV give the folder and environment.
    required: true
runs:
  using: composite
  steps:
    - shell: bash
      env:
        COMMANDS: ${{ inputs.commands }}
      run: |
        [ -x .dagship/venv/bin/dagship ] || sh "$GITHUB_ACTION_PATH/../../install.sh" "$PWD/.dagship/venv"
        echo '*' > .dagship/.gitignore
        while read -r -a words; do
          [ "${#words[@]}" = 0 ] || .dagship/venv/bin/dagship "${words[@]}" --project-dir "$DAGSHIP_DIR" --env "$DAGSHIP_ENV"
        done <<< "$COMMANDS"
