# The rules by which OLM v1 refuses a CRD upgrade. A change that crdify does not know, as to a CEL rule, is an error.
unhandledEnforcement: Error
conversion: Ignore
validations:
- name: description
  enforcement: None
- name: enum
  enforcement: Error
  configuration:
    additionPolicy: Allow
