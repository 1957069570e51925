# The install without OLM, for all namespaces. `make dist` turns it into install.yaml.
resources:
- namespace.yaml
- ../crd
- ../rbac
- role_binding.yaml
- user_roles.yaml
- ../manager
