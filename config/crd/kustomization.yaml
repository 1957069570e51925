resources:
- bases/holdfast.dev_statefulclusters.yaml
- bases/holdfast.dev_statefultasks.yaml
