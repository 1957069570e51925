# A Redis as a Helm chart leaves it: what docs/moving-in.md starts from.
apiVersion: v1
kind: Secret
metadata: {name: old}
stringData: {redis-password: "the old release's password"}
---
apiVersion: v1
kind: Service
metadata: {name: old}
spec:
  selector: {app.kubernetes.io/instance: old}
  ports: [{name: tcp-redis, port: 6379, targetPort: redis}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: old}
spec:
  selector:
    matchLabels: {app.kubernetes.io/instance: old}
  template:
    metadata:
      labels: {app.kubernetes.io/instance: old}
    spec:
      securityContext: {runAsNonRoot: true, runAsUser: 999, fsGroup: 999, seccompProfile: {type: RuntimeDefault}}
      containers:
      - name: redis
        image: redis:7.2
        args: [redis-server, --appendonly, "yes", --requirepass, $(REDIS_PASSWORD)]
        env:
        - name: REDIS_PASSWORD
          valueFrom: {secretKeyRef: {name: old, key: redis-password}}
        ports: [{name: redis, containerPort: 6379}]
        readinessProbe: {tcpSocket: {port: redis}, periodSeconds: 1}
        securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
        volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
  - metadata: {name: data}
    spec:
      accessModes: [ReadWriteOnce]
      resources: {requests: {storage: 1Gi}}
