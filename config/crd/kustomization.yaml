resources:
- bases/holdfast.dev_statefulclusters.yaml
