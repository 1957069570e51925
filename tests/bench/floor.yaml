# A primary and three replicas with no operator, tuned to come back as fast as Kubernetes lets them.
apiVersion: v1
kind: Service
metadata: {name: floor}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: floor}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: floor}
spec:
  replicas: 4
  serviceName: floor
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: floor}}
  template:
    metadata: {labels: {app: floor}}
    spec:
      securityContext: {runAsNonRoot: true, runAsUser: 999, fsGroup: 999, seccompProfile: {type: RuntimeDefault}}
      containers:
      - name: db
        image: valkey/valkey:9.1
        command:
        - sh
        - -c
        - |
          [ "$(hostname)" = floor-0 ] || set -- --replicaof floor-0.floor 6379
          exec valkey-server --protected-mode no --repl-diskless-sync-delay 0 "$@"
        readinessProbe:
          periodSeconds: 1
          exec: {command: [sh, -c, "valkey-cli INFO replication | grep -qE 'role:master|master_link_status:up'"]}
        securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
        volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
  - metadata: {name: data}
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
