# Valkey with redis_exporter beside each server, which serves the database's own metrics on the port "metrics".
apiVersion: holdfast.dev/v1alpha1
kind: StatefulCluster
metadata:
  name: metered
spec:
  engine: Valkey
  image: docker.io/valkey/valkey:9.1
  storage:
    size: 1Gi
  resources:
    limits:
      memory: 256Mi
  podTemplate:
    spec:
      containers:
      # It has no readiness probe: a slow exporter must not take its database out of the Services.
      - name: exporter
        image: docker.io/oliver006/redis_exporter:v1.99.0
        env:
        - name: REDIS_ADDR
          value: redis://127.0.0.1:6379
        - name: REDIS_PASSWORD
          valueFrom:
            secretKeyRef:
              name: metered-auth    # <name>-auth, or your spec.auth.secretName
              key: password
        # /scrape would send the password to any address that a caller names.
        - name: REDIS_EXPORTER_DISABLE_SCRAPE_ENDPOINT
          value: "true"
        ports:
        - name: metrics
          containerPort: 9121
        resources:
          requests:
            cpu: 10m
            memory: 32Mi
          limits:
            memory: 128Mi
        # The rest of the restricted level comes from the pod.
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop: [ALL]
