# Cluster mode: three shards, each a primary and a replica. Cluster clients start from the Service "sessions".
apiVersion: holdfast.dev/v1alpha1
kind: StatefulCluster
metadata:
  name: sessions
spec:
  engine: Valkey
  image: docker.io/valkey/valkey:9.1
  shards: 3
  replicas: 2
  storage:
    size: 1Gi
  resources:
    limits:
      memory: 256Mi
