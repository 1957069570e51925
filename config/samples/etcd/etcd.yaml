# An etcd of three members for the M3DB sample. Holdfast does not manage it, and it cannot replace a member by itself.
# It holds the only record of which node has which shards, so back it up.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: etcd
spec:
  serviceName: etcd
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: etcd}
  template:
    metadata:
      labels: {app.kubernetes.io/name: etcd}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      containers:
      - name: etcd
        image: quay.io/coreos/etcd:v3.6.17
        command:
        - etcd
        - --name=$(POD)
        - --data-dir=/data/etcd
        - --listen-client-urls=http://0.0.0.0:2379
        - --listen-peer-urls=http://0.0.0.0:2380
        - --advertise-client-urls=http://$(POD).etcd:2379
        - --initial-advertise-peer-urls=http://$(POD).etcd:2380
        - --initial-cluster=etcd-0=http://etcd-0.etcd:2380,etcd-1=http://etcd-1.etcd:2380,etcd-2=http://etcd-2.etcd:2380
        - --auto-compaction-retention=24h
        env:
        - name: POD
          valueFrom:
            fieldRef: {fieldPath: metadata.name}
        readinessProbe:
          httpGet: {path: /readyz, port: 2379}
          timeoutSeconds: 5
        resources:
          requests: {cpu: 50m, memory: 128Mi}
        volumeMounts:
        - {name: data, mountPath: /data}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
      # On OpenShift, leave out runAsUser and fsGroup.
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
      - topologyKey: topology.kubernetes.io/zone
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels: {app.kubernetes.io/name: etcd}
  volumeClaimTemplates:
  - metadata:
      name: data
    spec:
      accessModes: [ReadWriteOnce]
      resources:
        requests: {storage: 1Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: etcd
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: etcd}
  ports:
  - {name: client, port: 2379}
  - {name: peer, port: 2380}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: etcd
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: etcd}
---
# This etcd asks for no password, so only its own members and those of the cluster "metrics" may reach it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: etcd
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: etcd}
  ingress:
  - from:
    - podSelector:
        matchLabels: {app.kubernetes.io/name: etcd}
  - from:
    - podSelector:
        matchLabels: {holdfast.dev/cluster: metrics}
    ports:
    - port: 2379
