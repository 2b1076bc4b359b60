# One image for the operator, drivers and workers. Build it from the repository's root.
ARG BASE_IMAGE=python:3.11-slim

FROM ${BASE_IMAGE} AS source
WORKDIR /source
COPY pyproject.toml ./
RUN python -c "import tomllib; project = tomllib.load(open('pyproject.toml', 'rb'))['project']; \
print(*project['dependencies'], *project['optional-dependencies']['cluster'], sep='\n')" > requirements.txt

FROM ${BASE_IMAGE}
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore PYTHONUNBUFFERED=1

# The dependencies are a layer of their own, which a change to Shardflow's code leaves cached. Base images ship the
# standard library without bytecode, and a read-only pod would compile it again at every start.
COPY --from=source /source/requirements.txt /usr/share/shardflow/
COPY constraints.txt /usr/share/shardflow/
RUN pip install -r /usr/share/shardflow/requirements.txt -c /usr/share/shardflow/constraints.txt "setuptools>=77" \
    && python -m compileall -q -x '/(tests?|lib2to3|site-packages)/' "$(python -c 'import os; print(os.path.dirname(os.__file__))')" \
    && useradd --uid 65532 --user-group --home-dir /tmp --no-create-home shardflow

COPY pyproject.toml README.md LICENSE /source/
COPY operator /source/operator
RUN pip install --no-deps --no-build-isolation /source && rm -r /source

USER 65532:65532
ENV HOME=/tmp USER=shardflow
WORKDIR /tmp
CMD ["shardflow", "--help"]
