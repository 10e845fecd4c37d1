# docker build --target bot -t drperf .            the server, with no torch
# docker build --target runner -t drperf-runner .  a GitHub Actions runner with CUDA, torch and drperf

FROM python:3.12-slim-bookworm AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/drperf \
    && /opt/drperf/bin/pip install --no-cache-dir --constraint requirements.lock ".[postgres]"


# AOTInductor compiles against CUDA's headers, which only the devel image has.
FROM nvidia/cuda:13.0.1-devel-ubuntu24.04 AS runner
SHELL ["/bin/bash", "-o", "pipefail", "-c"]
# Inductor and Triton need a C++ compiler and Python's headers, and the Actions runner needs ICU.
# Debian and Ubuntu drop old package versions, so a pin would break the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl g++ git libicu74 python3-dev python3-venv \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home runner
WORKDIR /source
COPY . .
# torch's default build for Linux brings its own CUDA libraries.
RUN python3 -m venv /opt/drperf \
    && /opt/drperf/bin/pip install --no-cache-dir --constraint requirements.lock ".[models,timm]"
ENV PATH=/opt/drperf/bin:$PATH
USER 10001
WORKDIR /home/runner
# GitHub refuses runners that are months old, so the version has no default. Both are on the runner's release page.
ARG RUNNER_VERSION
ARG RUNNER_SHA256
RUN curl --fail --silent --show-error --location --output runner.tar.gz \
    "https://github.com/actions/runner/releases/download/v${RUNNER_VERSION:?}/actions-runner-linux-x64-${RUNNER_VERSION}.tar.gz" \
    && echo "${RUNNER_SHA256:?}  runner.tar.gz" | sha256sum --check \
    && tar --extract --file runner.tar.gz \
    && rm runner.tar.gz
ENTRYPOINT ["./run.sh"]


FROM python:3.12-slim-bookworm AS bot
# bubblewrap is for the local runner, in an image that adds torch to this one.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap ca-certificates git \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home drperf \
    && install --directory --owner drperf --mode 700 /data
COPY --from=build /opt/drperf /opt/drperf
ENV PATH=/opt/drperf/bin:$PATH DRPERF_DATA=/data DRPERF_HOST=0.0.0.0 DRPERF_PORT=8080
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8080
HEALTHCHECK --interval=30s --timeout=10s --start-period=60s \
    CMD ["python", "-c", "import http.client as h, os, sys; c = h.HTTPConnection('127.0.0.1', int(os.environ['DRPERF_PORT']), timeout=5); c.request('GET', '/healthz'); sys.exit(c.getresponse().status != 200)"]
ENTRYPOINT ["drperf"]
CMD ["serve"]
