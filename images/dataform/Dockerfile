# The Dataform runtime. The CLI and the project's packages are baked in, so a pod never runs npm.
ARG BASE_IMAGE=node:22-bookworm-slim
FROM ${BASE_IMAGE}

ARG CLI_VERSION
WORKDIR /dataform
RUN npm install --ignore-scripts --no-audit --no-fund --no-package-lock --prefix /dataform "@dataform/cli@${CLI_VERSION}" \
    && npm cache clean --force

COPY packages/ /dataform/project/node_modules/
COPY project/ /dataform/project/
COPY run.js /dataform/run.js

USER 10001
ENV HOME=/tmp
CMD ["node", "/dataform/run.js", "run"]
