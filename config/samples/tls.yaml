# Valkey with TLS. The Secret "secure-tls" holds tls.crt, tls.key and ca.crt; docs/security.md shows how to make it.
apiVersion: holdfast.dev/v1alpha1
kind: StatefulCluster
metadata:
  name: secure
spec:
  engine: Valkey
  image: docker.io/valkey/valkey:9.1
  storage:
    size: 1Gi
  resources:
    limits:
      memory: 256Mi
  tls:
    secretName: secure-tls
