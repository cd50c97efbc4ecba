FROM python:3.11-slim

# For example, `--build-arg EXTRAS=gpu,metrics`.
ARG EXTRAS=

COPY . /src
RUN pip install --no-cache-dir "/src${EXTRAS:+[$EXTRAS]}" \
    && rm -rf /src \
    && useradd --create-home --uid 10001 tfmini \
    && install --directory --owner tfmini /checkpoints \
    && install --directory --owner tfmini --mode 700 /var/lib/tfmini

# A number, so that Kubernetes can tell that it is not root.
USER 10001
WORKDIR /home/tfmini
EXPOSE 2222
ENTRYPOINT ["tfmini"]
CMD ["--help"]
