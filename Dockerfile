# Any base will do that has Python 3.11 or later, with venv.
ARG BASE=python:3.13-slim

FROM ${BASE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /src
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY app app
RUN python3 -m venv /opt/fairpack \
 && /opt/fairpack/bin/pip install --constraint constraints.txt --only-binary :all: '.[fake-gpus]' \
 && /opt/fairpack/bin/pip uninstall --yes pip

FROM ${BASE}
LABEL org.opencontainers.image.title=fairpack \
      org.opencontainers.image.description="A Kubernetes scheduler extender for GPU clusters" \
      org.opencontainers.image.licenses=Apache-2.0
COPY --from=build /opt/fairpack /opt/fairpack
# The arrays are small: a thread per core of the node would only spend the container's CPU quota.
ENV PATH=/opt/fairpack/bin:/usr/local/bin:/usr/bin:/bin \
    PYTHONDONTWRITEBYTECODE=1 PYTHONUNBUFFERED=1 OPENBLAS_NUM_THREADS=1
USER 65532:65532
EXPOSE 8888 9090
ENTRYPOINT ["fairpack"]
CMD ["serve"]
