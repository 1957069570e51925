# How crd-ref-docs writes docs/api.md.
processor:
  ignoreTypes: [List$]
  ignoreFields: [TypeMeta$, ^metadata$]
