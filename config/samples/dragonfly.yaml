# A primary and a replica, with snapshots on their volumes. Threads and maxmemory follow the resources.
apiVersion: holdfast.dev/v1alpha1
kind: StatefulCluster
metadata:
  name: feeds
spec:
  engine: Dragonfly
  image: docker.dragonflydb.io/dragonflydb/dragonfly:v1.40.1
  replicas: 2
  storage:
    size: 1Gi
  resources:
    limits:
      memory: 512Mi
  config:
    snapshot_cron: "* * * * *"
