FROM python:3.11-slim-bookworm AS build
COPY . /source
RUN python -m venv /opt/ferrule \
 && /opt/ferrule/bin/pip install --no-cache-dir --constraint /source/constraints.txt /source

FROM python:3.11-slim-bookworm
# The base image has no bytecode and the controller cannot write any, so each start would compile it.
RUN python -m compileall -q /usr/local/lib/python3.11 -x site-packages
COPY --from=build /opt/ferrule /opt/ferrule
ENV PATH=/opt/ferrule/bin:$PATH
USER 65532:65532
ENTRYPOINT ["ferrule"]
CMD ["serve"]
