apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: holdfast-leader-election
  namespace: holdfast-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: holdfast-operator
subjects:
- kind: ServiceAccount
  name: holdfast-operator
  namespace: holdfast-system
