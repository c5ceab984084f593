# From the repository's root: docker build -f deploy/Dockerfile -t replaygate:0.1.0 .
FROM python:3.13-slim AS build
COPY . /source
RUN python -m venv /opt/replaygate && /opt/replaygate/bin/pip install --no-cache-dir /source

FROM python:3.13-slim
COPY --from=build /opt/replaygate /opt/replaygate
RUN useradd --uid 10001 --no-create-home --home-dir /data replaygate \
    && install -d -o replaygate -g replaygate -m 700 /data /keys /project
ENV PATH=/opt/replaygate/bin:$PATH \
    REPLAYGATE_STORE=/data/store \
    REPLAYGATE_JOURNAL=/data/journal \
    REPLAYGATE_KEY_FILE=/keys/key
USER 10001
# replaygate.toml is read from here.
WORKDIR /project
VOLUME ["/data", "/keys"]
EXPOSE 4317 4318
HEALTHCHECK CMD ["python", "-c", "import urllib.request as web; web.urlopen('http://127.0.0.1:4318/healthz', timeout=5)"]
ENTRYPOINT ["replaygate"]
# Without REPLAYGATE_TOKEN or REPLAYGATE_TOKEN_FILE, this refuses to start.
CMD ["serve", "--grpc", "0.0.0.0:4317", "--http", "0.0.0.0:4318"]
