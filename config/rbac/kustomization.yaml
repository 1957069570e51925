# The ClusterRole in role.yaml is bound by ../default or ../manifests, each in its own way.
resources:
- role.yaml
- service_account.yaml
- leader_election_binding.yaml
