# Three racks of one member. Put your own zones in, or leave them out. Heap and processors follow the resources.
apiVersion: holdfast.dev/v1alpha1
kind: StatefulCluster
metadata:
  name: orders
spec:
  engine: Cassandra
  image: cassandra:5.0
  replicas: 1
  racks:
  - {name: a, zone: zone-a}
  - {name: b, zone: zone-b}
  - {name: c, zone: zone-c}
  storage:
    size: 20Gi
  resources:
    requests:
      cpu: 2
    limits:
      memory: 4Gi
  config:
    # A new ring has no files of 4.1 to stay compatible with.
    storage_compatibility_mode: NONE
