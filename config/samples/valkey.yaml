# A primary and two replicas, each with a volume. The password is generated into the Secret store-auth.
apiVersion: holdfast.dev/v1alpha1
kind: StatefulCluster
metadata:
  name: store
spec:
  engine: Valkey
  image: docker.io/valkey/valkey:9.1
  replicas: 3
  storage:
    size: 1Gi
  resources:
    limits:
      memory: 256Mi
