# From the top of the repository: docker build -f config/docker/gateway.Dockerfile -t fracta .
# With the agent image as BASE, the gateway can also run agents in its own container.
ARG BASE=python:3.12-slim-trixie

# The wheels of the embedded stores need glibc 2.38, which trixie has and bookworm lacks.
FROM python:3.12-slim-trixie AS build
RUN pip install --no-cache-dir uv==0.13.15
COPY . /source
RUN uv venv /opt/fracta \
    && uv pip install --python /opt/fracta --compile-bytecode --link-mode copy \
        --constraints /source/requirements.lock /source

FROM ${BASE}
USER root
RUN apt-get update \
    && apt-get install -y --no-install-recommends git libgomp1 openssh-client tini \
    && rm -rf /var/lib/apt/lists/* \
    && (id fracta || useradd --uid 10001 --user-group --create-home fracta) \
    && install -d -o fracta -g fracta /workspace /workspace/project
# Most catalog servers start with uvx.
COPY --from=build /usr/local/bin/uv /usr/local/bin/uvx /usr/local/bin/
COPY --from=build /opt/fracta /opt/fracta
RUN ln -s /opt/fracta/bin/fracta /usr/local/bin/fracta

USER 10001:10001
ENV HOME=/home/fracta FRACTA_HOME=/workspace/state
WORKDIR /workspace/project
EXPOSE 8080
HEALTHCHECK --start-period=60s --interval=10s \
    CMD ["python", "-c", "import urllib.request as web; web.urlopen('http://127.0.0.1:8080/readyz')"]
ENTRYPOINT ["tini", "--", "fracta"]
CMD ["serve"]
