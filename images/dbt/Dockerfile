# The dbt runtime. `dagship image` prepares the context; the layers run from least to most often changed.
# One stage only: kaniko's cache has shipped old files from multi-stage builds.
ARG BASE_IMAGE=python:3.11-slim-bookworm
FROM ${BASE_IMAGE}

ENV PATH=/opt/dbt/bin:$PATH \
    DBT_SEND_ANONYMOUS_USAGE_STATS=false \
    DBT_USE_COLORS=false \
    DBT_USE_FAST_TEST_EDGES=true \
    PYTHONUNBUFFERED=1

# The base image has no bytecode for the standard library, and a pod could not keep any that it made.
# With Python's own threshold, a fifth of a task's start goes to collecting garbage while dbt loads its cache.
COPY requirements.txt /opt/requirements.txt
RUN python3 -m venv /opt/dbt \
    && pip install --no-cache-dir --prefer-binary --requirement /opt/requirements.txt \
    && python -c "import compileall, re, sysconfig; compileall.compile_dir(sysconfig.get_path('stdlib'), quiet=2, rx=re.compile('/(tests?|site-packages)/'))" \
    && echo "import gc; gc.set_threshold(100000)" > "$(python -c "import site; print(site.getsitepackages()[0])")/rare_collections.pth" \
    && useradd --create-home --uid 10001 dbt

ARG PROJECT_DIR=/dbt
ARG PROFILE_DIR=/profiles
ARG PACKAGES_DIR=dbt_packages
RUN mkdir -p "$PROJECT_DIR" "$PROFILE_DIR" \
    && chown dbt:dbt "$PROJECT_DIR" "$PROFILE_DIR" \
    && chmod a+x "$(dirname "$PROJECT_DIR")" "$(dirname "$PROFILE_DIR")"
WORKDIR $PROJECT_DIR

COPY --chown=10001:10001 packages/ $PROJECT_DIR/$PACKAGES_DIR/
COPY --chown=10001:10001 project/ $PROJECT_DIR/
COPY --chown=10001:10001 profiles.yml $PROFILE_DIR/profiles.yml
COPY parse.sh /opt/parse.sh

# Parsed as a task will parse it, so that every task starts from this cache.
USER 10001
ENV HOME=/home/dbt \
    DBT_PROFILES_DIR=$PROFILE_DIR
RUN sh /opt/parse.sh && rm -rf logs

# dbt cancels its queries on SIGINT. As a pod's first process it would not even notice SIGTERM.
STOPSIGNAL SIGINT
CMD ["dbt", "--help"]
