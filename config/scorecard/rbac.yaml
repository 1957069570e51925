# What cmd/scorecard-test may do. Apply it in the operator's namespace; it is no part of the bundle.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: holdfast-scorecard
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: holdfast-scorecard
rules:
- {apiGroups: [holdfast.dev], resources: [statefulclusters], verbs: [get, create, patch, delete]}
- {apiGroups: [""], resources: [pods], verbs: [list]}
- {apiGroups: [""], resources: [secrets], verbs: [get, deletecollection]}
- {apiGroups: [apps], resources: [deployments], resourceNames: [holdfast-operator], verbs: [get, patch]}
- {apiGroups: [operators.coreos.com], resources: [subscriptions], verbs: [list, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: holdfast-scorecard
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: holdfast-scorecard}
subjects:
- {kind: ServiceAccount, name: holdfast-scorecard}
