# The manager is a static program, so it needs no base image. Run `make build` first, on Linux;
# `make dist` builds for amd64 and arm64 anywhere.
FROM scratch
ARG BIN=bin
COPY ${BIN}/manager /manager
USER 65532:65532
ENTRYPOINT ["/manager"]
