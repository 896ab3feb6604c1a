# dagship leans on the internals of dbt and Airflow, so every week the full suite runs on each version that it supports.
name: matrix
on:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:
permissions: {}
jobs:
  full-suite:
    runs-on: ubuntu-latest
    container:
      image: mambaorg/micromamba:2.3.0-debian12-slim
      # buildah needs it, inside a container.
      options: --privileged --user root
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix:
        # A version stands for the newest that starts with it, so "1" and "3" follow new releases.
        include:
          - {dbt: "1.8", airflow: "3.3.1"}
          - {dbt: "1.9", airflow: "3.3.1"}
          - {dbt: "1.10", airflow: "3.3.1"}
          - {dbt: "1.11", airflow: "3"}
          - {dbt: "1", airflow: "3.3.1"}
    env:
      DAGSHIP_TEST_DBT: ${{ matrix.dbt }}
      DAGSHIP_TEST_AIRFLOW: ${{ matrix.airflow }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - run: bash .ci/install && make test-full
