# From the repository's root: docker build --file deploy/Dockerfile --tag sentinel .
FROM python:3.11-slim AS build
RUN pip install --no-cache-dir uv
WORKDIR /source
ENV UV_PROJECT_ENVIRONMENT=/opt/sentinel UV_PYTHON_DOWNLOADS=never
COPY pyproject.toml uv.lock ./
RUN uv sync --locked --no-dev --all-extras --no-install-project
COPY README.md ./
COPY sentinel sentinel
RUN uv sync --locked --no-dev --all-extras --no-editable

FROM python:3.11-slim
# uv has compiled the packages. The base image has no bytecode for the standard library, and the user cannot write it.
RUN python -m compileall -q -x '/(site-packages|tests?)/' /usr/local/lib/python3*
RUN useradd --uid 10001 --no-create-home --home-dir /var/lib/sentinel sentinel \
    && install -d -m 700 -o sentinel -g sentinel /var/lib/sentinel /var/cache/sentinel
COPY --from=build /opt/sentinel /opt/sentinel
COPY deploy/compile_kernels.py /opt/sentinel/
ENV PATH=/opt/sentinel/bin:$PATH NUMBA_CACHE_DIR=/var/cache/sentinel
USER 10001:10001
RUN python /opt/sentinel/compile_kernels.py

ENV SENTINEL_STATE=/var/lib/sentinel SENTINEL_LISTEN=0.0.0.0:9464
VOLUME /var/lib/sentinel
EXPOSE 9464
HEALTHCHECK --start-period=3m \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:9464/healthz', timeout=10)"]
ENTRYPOINT ["sentinel"]
CMD ["run"]
