# Build from the checkout's root: docker build -f docker/Dockerfile -t hybrid-es .
# The base needs bash, and Python 3.11 or later with venv.
ARG BASE=python:3.12-slim
FROM $BASE

# "auto" would describe the machine that builds, not the one that runs.
ARG UV_TORCH_BACKEND=cpu
ARG UV_NO_CACHE=1
# The service's user cannot write bytecode into the environment, and would compile it again at each start.
ARG UV_COMPILE_BYTECODE=1
WORKDIR /src

# The dependencies have a layer of their own, so that a change to the source does not fetch torch again.
COPY scripts/install scripts/
COPY pyproject.toml ./
RUN scripts/install /opt/venv --requirements pyproject.toml --extra serve
COPY README.md ./
COPY hybrid_es hybrid_es
RUN /opt/venv/bin/uv pip install --python /opt/venv --no-deps . \
    && useradd --uid 10001 --user-group --home-dir /data --no-create-home hybrid-es \
    && install -d -o 10001 -g 10001 /data

# Downloaded and exported models go to the home folder's cache, so one volume keeps them with the vectors.
ENV PATH=/opt/venv/bin:$PATH HOME=/data HYBRID_ES_DATA_DIR=/data/indexes
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --start-period=5m \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/ready', timeout=5)"]
ENTRYPOINT ["hybrid-es"]
CMD ["--help"]
