# Hands the primary's role in the cluster "store" to a replica, once.
apiVersion: holdfast.dev/v1alpha1
kind: StatefulTask
metadata:
  name: store-switchover
spec:
  cluster: store
  action: Switchover
