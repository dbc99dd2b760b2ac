# Redis as an Alpine or an Ubuntu base packages it.
ARG BASE
FROM ${BASE}
RUN if command -v apk; then apk add --no-cache redis; \
    else apt-get update && apt-get install -y --no-install-recommends redis-server; fi
