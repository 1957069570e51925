# Three racks of one node each. Apply etcd/etcd.yaml first, and put in the names of your zones.
apiVersion: holdfast.dev/v1alpha1
kind: StatefulCluster
metadata:
  name: metrics
spec:
  engine: M3DB
  image: quay.io/m3db/m3dbnode:v1.5.0
  replicas: 1
  racks:
  - {name: a, zone: zone-a}
  - {name: b, zone: zone-b}
  - {name: c, zone: zone-c}
  storage:
    size: 10Gi
  resources:
    limits:
      memory: 4Gi
  m3db:
    etcdEndpoints:
    - http://etcd-0.etcd:2379
    - http://etcd-1.etcd:2379
    - http://etcd-2.etcd:2379
    numberOfShards: 64
    namespaces:
    - {name: default, retention: 2d}
