# From the checkout's root: docker build -f deploy/Dockerfile -t batchguard .
# BASE is any Debian or Ubuntu image with Python 3.11 or later and its venv module.
ARG BASE=python:3.13-slim

FROM ${BASE} AS build
WORKDIR /src
COPY requirements.txt ./
RUN python3 -m venv /opt/batchguard \
    && /opt/batchguard/bin/pip install --no-cache-dir -r requirements.txt
COPY pyproject.toml README.md LICENSE ./
COPY libs libs
COPY services services
RUN /opt/batchguard/bin/pip install --no-cache-dir . \
    && /opt/batchguard/bin/pip uninstall --yes pip setuptools

FROM ${BASE}
# What ingest and the actuator reach the scheduler with: see docs/deployment.md.
ARG PACKAGES=openssh-client
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ${PACKAGES} \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --no-log-init --home-dir /var/lib/batchguard batchguard \
    && install -d -o batchguard -g batchguard /var/lib/batchguard /demo /demo/accounting
COPY --from=build /opt/batchguard /opt/batchguard

ENV PATH=/opt/batchguard/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    BATCHGUARD_LISTEN=127.0.0.1:9470
USER 10001:10001
WORKDIR /var/lib/batchguard
HEALTHCHECK --interval=15s --timeout=5s --start-period=60s \
    CMD ["python3", "-c", "import os, sys, http.client as h; c = h.HTTPConnection(os.environ['BATCHGUARD_LISTEN']); c.request('GET', '/health'); sys.exit(c.getresponse().status != 200)"]
ENTRYPOINT ["batchguard"]
CMD ["--help"]
