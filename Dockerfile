FROM python:3.14-slim AS build
RUN pip install --no-cache-dir "uv>=0.14,<0.15"
ENV UV_PROJECT_ENVIRONMENT=/opt/talweg UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1
WORKDIR /source
# The dependencies come first, so that a change of code does not install them again.
COPY pyproject.toml uv.lock README.md ./
RUN uv sync --frozen --no-default-groups --no-install-project
COPY app app
COPY worker worker
RUN uv sync --frozen --no-default-groups --no-editable

FROM python:3.14-slim
RUN useradd --uid 10001 --create-home talweg && install -d -o talweg -g talweg /data
COPY --from=build /opt/talweg /opt/talweg
# Compiled code fits one kind of CPU, so it is kept beside the data and not in the image.
ENV PATH=/opt/talweg/bin:$PATH TALWEG_HOST=0.0.0.0 TALWEG_DATA_DIR=/data NUMBA_CACHE_DIR=/data/compiled
USER 10001
WORKDIR /home/talweg
VOLUME /data
EXPOSE 8000
CMD ["talweg", "serve"]
