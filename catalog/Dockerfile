# The catalog alone, with no server: OLM v0 serves it with its own opm (extractContent), and OLM v1 reads the files.
# `make push` builds this, from the top of the repository.
FROM scratch
COPY catalog/holdfast /configs/holdfast
LABEL operators.operatorframework.io.index.configs.v1=/configs
USER 65532:65532
