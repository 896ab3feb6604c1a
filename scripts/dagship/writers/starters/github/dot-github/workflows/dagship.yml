name: dagship
on:
  pull_request:
    types: [opened, synchronize, reopened, closed]
  push:
    branches: [main]
    tags: ["*"]
  workflow_dispatch:
permissions: {}
jobs:
  dagship:
    uses: @kit_path@/.github/workflows/pipeline.yml@@kit_ref@
    permissions:
      contents: read
      id-token: write
      packages: write
      pull-requests: write
    with:
      kit_url: @kit_url@
      kit_ref: "@kit_ref@"
      prod_env: prod
    secrets:
      DAGSHIP_VARIABLES: ${{ secrets.DAGSHIP_VARIABLES }}
      DAGSHIP_GOOGLE_KEY: ${{ secrets.DAGSHIP_GOOGLE_KEY }}
