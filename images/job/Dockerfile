# The templates' job image: dagship, git and Node. Build it from the repository's top.
FROM node:22.17.0-bookworm-slim AS node

FROM python:3.12.11-bookworm
COPY --from=node /usr/local/bin/node /usr/local/bin/node
COPY --from=node /usr/local/lib/node_modules /usr/local/lib/node_modules
COPY pyproject.toml constraints.txt README.md /opt/kit/
COPY ci/install.sh /opt/kit/ci/
COPY images /opt/kit/images
COPY scripts /opt/kit/scripts
RUN DAGSHIP_EXTRAS=all UV_NO_CACHE=1 UV_COMPILE_BYTECODE=1 sh /opt/kit/ci/install.sh /opt/dagship \
    && ln -s /opt/dagship/bin/dagship /usr/local/bin/dagship \
    && ln -s ../lib/node_modules/npm/bin/npm-cli.js /usr/local/bin/npm
