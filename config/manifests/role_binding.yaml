# A RoleBinding puts the rules under the CSV's permissions, which OLM grants only where the operator watches.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: holdfast-operator
  namespace: holdfast-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: holdfast-operator
subjects:
- kind: ServiceAccount
  name: holdfast-operator
  namespace: holdfast-system
