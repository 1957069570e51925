# What `make bundle` hands to operator-sdk.
resources:
- bases/holdfast.clusterserviceversion.yaml
- ../crd
- ../rbac
- role_binding.yaml
- ../manager
- ../samples
- ../scorecard
