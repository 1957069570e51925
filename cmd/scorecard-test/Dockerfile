# `make push` builds this, from the top of the repository.
FROM scratch
ARG BIN
COPY ${BIN}/scorecard-test /scorecard-test
USER 65532:65532
ENTRYPOINT ["/scorecard-test"]
