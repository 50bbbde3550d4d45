# For `kedro docker build`, which passes the base image and your user and group.
# The image has no .git, so name the branch when you run it: -e STEELCAP_BRANCH=NAME
ARG BASE_IMAGE=python:3.12-slim
FROM $BASE_IMAGE
ARG KEDRO_UID=999
ARG KEDRO_GID=0
# The extra of pyproject.toml to install. `kedro docker ipython` needs this one.
ARG EXTRA=jupyter

RUN useradd --create-home --non-unique --uid $KEDRO_UID kedro_docker
# Where kedro-docker mounts data and conf/local.
WORKDIR /home/kedro_docker

# The dependencies come first, so that a change to the code does not fetch them again.
COPY pyproject.toml .
RUN if grep -q 'git+' pyproject.toml; then apt-get update && apt-get install --yes git; fi
RUN python -m pip install --no-cache-dir uv
RUN uv pip install --no-cache --python "$(command -v python)" -r pyproject.toml --extra $EXTRA

# Then the versions in the lock file, if there is one, and the project with its commands.
COPY --chown=$KEDRO_UID:$KEDRO_GID . .
RUN python scripts/install.py $EXTRA

USER $KEDRO_UID:$KEDRO_GID
EXPOSE 8888
CMD ["kedro", "run"]
