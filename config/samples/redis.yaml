# A cache: no volumes, and the keys used least recently make room for new ones.
apiVersion: holdfast.dev/v1alpha1
kind: StatefulCluster
metadata:
  name: cache
spec:
  engine: Redis
  image: docker.io/library/redis:8.8
  replicas: 2
  storage:
    ephemeral: true
  resources:
    limits:
      memory: 256Mi
  config:
    maxmemory-policy: allkeys-lru
