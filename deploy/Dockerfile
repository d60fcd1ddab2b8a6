# One image for Dataflow's launcher and workers, Flink's worker pools, and the command line.
# From the top of the repository: docker build --file deploy/Dockerfile --tag imagenet-beam:0.2.0 .

FROM apache/beam_python3.11_sdk:2.78.0 AS beam
FROM gcr.io/dataflow-templates-base/python311-template-launcher-base:20260413-rc01 AS launcher

FROM python:3.11.14-slim-bookworm
COPY --from=beam /opt/apache/beam /opt/apache/beam
COPY --from=launcher /opt/google/dataflow/python_template_launcher /opt/google/dataflow/python_template_launcher

WORKDIR /opt/imagenet-beam
COPY constraints.txt LICENSE pyproject.toml README.md source/
COPY beam_pipeline source/beam_pipeline
RUN pip install --no-cache-dir --constraint source/constraints.txt './source[array-record,gcp,opencv,s3]' \
    && pip check

COPY deploy/dataflow/main.py main.py
ENV FLEX_TEMPLATE_PYTHON_PY_FILE=/opt/imagenet-beam/main.py
# Everything is installed, so a worker need not make a virtual environment when it starts.
ENV RUN_PYTHON_SDK_IN_DEFAULT_ENVIRONMENT=1

# For s3:// on Dataflow: the secret that holds the AWS keys, as projects/PROJECT/secrets/NAME. See docs/dataflow.md.
ARG AWS_KEYS_FROM=""
COPY deploy/dataflow/aws_keys.py aws_keys.py
RUN if [ -n "$AWS_KEYS_FROM" ]; then \
        mkdir -p ~/.aws \
        && printf '[default]\ncredential_process = python %s %s\n' "$PWD/aws_keys.py" "$AWS_KEYS_FROM" > ~/.aws/config; \
    fi

# Dataflow needs root, so there is no USER here; Compose and the pods choose their own. Any user must be able to write
# to the working folder, since `boot` saves the job's options there and dies if it cannot.
WORKDIR /tmp
ENV NUMBA_CACHE_DIR=/tmp/numba-cache

ENTRYPOINT ["/opt/apache/beam/boot"]
