# These extend the built-in roles admin, edit and view. OLM makes its own.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: holdfast-edit
  labels:
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
- apiGroups: [holdfast.dev]
  resources: [statefulclusters, statefultasks]
  verbs: [create, update, patch, delete, deletecollection]
- apiGroups: [holdfast.dev]
  resources: [statefulclusters/scale]
  verbs: [update, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: holdfast-view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
- apiGroups: [holdfast.dev]
  resources: [statefulclusters, statefultasks]
  verbs: [get, list, watch]
- apiGroups: [holdfast.dev]
  resources: [statefulclusters/status, statefulclusters/scale, statefultasks/status]
  verbs: [get]
