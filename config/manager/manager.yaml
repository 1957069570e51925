# OLM upgrades this Deployment in place, so its name and selector can never change.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: holdfast-operator
  namespace: holdfast-system
  labels:
    app.kubernetes.io/name: holdfast
    app.kubernetes.io/component: operator
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: holdfast
      app.kubernetes.io/component: operator
  template:
    metadata:
      # The databases' NetworkPolicies admit the operator by these labels.
      labels:
        app.kubernetes.io/name: holdfast
        app.kubernetes.io/component: operator
    spec:
      serviceAccountName: holdfast-operator
      nodeSelector:
        kubernetes.io/os: linux
      # The standby must outlive the node that takes the leader and a primary with it.
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        matchLabelKeys: [pod-template-hash]
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: holdfast
            app.kubernetes.io/component: operator
      # No runAsUser: the image names a user, and OpenShift picks its own.
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
      - name: manager
        image: localhost:5000/holdfast:v0.1.0
        env:
        - name: WATCH_NAMESPACE
          value: ""
        - name: POD_NAMESPACE
          valueFrom:
            fieldRef:
              fieldPath: metadata.namespace
        ports:
        - name: metrics
          containerPort: 8080
        - name: health
          containerPort: 8081
        livenessProbe:
          httpGet:
            path: /healthz
            port: health
          periodSeconds: 20
          timeoutSeconds: 5
        readinessProbe:
          httpGet:
            path: /readyz
            port: health
          periodSeconds: 2
          timeoutSeconds: 2
        # No memory limit: the cache grows with the fleet, and an operator that is killed fails nothing over.
        resources:
          requests:
            cpu: 50m
            memory: 128Mi
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop: [ALL]
        terminationMessagePolicy: FallbackToLogsOnError
