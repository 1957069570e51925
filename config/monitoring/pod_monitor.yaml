apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: holdfast-operator
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: holdfast
      app.kubernetes.io/component: operator
  podMetricsEndpoints:
  - port: metrics
    interval: 30s
    # Keeps the label "namespace" that of each database. Otherwise the operator's own would replace it.
    honorLabels: true
