# Optional, and apart from the bundle: it needs the Prometheus operator's CRDs. The namespace is the operator's.
namespace: holdfast-system
labels:
- pairs:
    app.kubernetes.io/name: holdfast
resources:
- pod_monitor.yaml
- alerts.yaml
configMapGenerator:
- name: holdfast-dashboard
  files: [holdfast.json=dashboard.json]
  options:
    disableNameSuffixHash: true
    labels:
      grafana_dashboard: "1"
