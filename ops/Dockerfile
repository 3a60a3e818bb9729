# From the repository's root: docker build -f ops/Dockerfile -t factmill .
ARG PYTHON=python:3.11.13-slim-bookworm

FROM ${PYTHON} AS build
RUN apt-get update && apt-get install -y --no-install-recommends g++ && rm -rf /var/lib/apt/lists/*
RUN python -m venv /opt/venv
WORKDIR /source
# The dependencies come first, so that a change to the source does not install them again.
COPY pyproject.toml requirements.txt ops/list_dependencies.py ./
RUN python list_dependencies.py avro cloudevents hnsw office protobuf sink > dependencies.txt
# Built for the builder's own processor, hnswlib would crash on an older one.
RUN HNSWLIB_NO_NATIVE=1 /opt/venv/bin/pip install --no-cache-dir --constraint requirements.txt --requirement dependencies.txt
COPY README.md LICENSE ./
COPY factmill factmill
RUN /opt/venv/bin/pip install --no-cache-dir --no-deps .

FROM ${PYTHON}
# git reads repositories.
RUN apt-get update && apt-get install -y --no-install-recommends git && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home factmill \
    && install -d -o factmill -g factmill /data /models
COPY --from=build /opt/venv /opt/venv
COPY ops/demo_traffic.py /opt/factmill/
ENV PATH=/opt/venv/bin:$PATH FACTMILL_DATA=/data HF_HOME=/models PYTHONUNBUFFERED=1
USER 10001
WORKDIR /home/factmill
CMD ["factmill", "--help"]
