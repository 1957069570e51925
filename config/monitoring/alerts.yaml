# Each rule drops the labels instance and pod, so that an alert lasts through a change of leader.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: holdfast
spec:
  groups:
  - name: holdfast
    rules:
    - alert: HoldfastOperatorDown
      expr: absent(holdfast_leader == 1)
      for: 5m
      labels: {severity: critical}
      annotations:
        summary: No Holdfast operator is leading, or none is being scraped.
        description: >-
          Databases go on serving, but nothing fails them over, and Holdfast's other alerts cannot fire.
          Run: kubectl get pods -A -l app.kubernetes.io/name=holdfast,app.kubernetes.io/component=operator

    - alert: HoldfastClusterUnavailable
      expr: max without (instance, pod) (holdfast_cluster_available) == 0
      for: 2m
      labels: {severity: critical}
      annotations:
        summary: Clients cannot write to {{ $labels.namespace }}/{{ $labels.statefulcluster }}.
        description: >-
          The condition Available says why.
          Run: kubectl describe -n {{ $labels.namespace }} stc/{{ $labels.statefulcluster }}

    - alert: HoldfastClusterStalled
      expr: max without (instance, pod) (holdfast_cluster_stalled)
      for: 5m
      labels: {severity: warning}
      annotations:
        summary: "{{ $labels.namespace }}/{{ $labels.statefulcluster }} is stalled: {{ $labels.reason }}."
        description: >-
          It cannot reach its spec without help. The condition Stalled says why.
          Run: kubectl describe -n {{ $labels.namespace }} stc/{{ $labels.statefulcluster }}

    # A long rollout always has a member down. One that makes no progress stalls.
    - alert: HoldfastMembersUnhealthy
      expr: |
        max without (instance, pod) (holdfast_members_wanted - holdfast_members_healthy - holdfast_rollout_in_progress) > 0
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: "{{ $labels.namespace }}/{{ $labels.statefulcluster }} has too few healthy members."
        description: >-
          It is {{ $value }} short, and rollouts wait for that. Its status says what each member waits for.
          Run: kubectl describe -n {{ $labels.namespace }} stc/{{ $labels.statefulcluster }}

    - alert: HoldfastFailedOver
      expr: sum without (instance, pod) (increase(holdfast_failovers_total[15m])) > 0
      labels: {severity: info}
      annotations:
        summary: "{{ $labels.namespace }}/{{ $labels.statefulcluster }} has failed over."
        description: >-
          Its primary was lost, perhaps with writes that no replica had yet.
          Run: kubectl events -n {{ $labels.namespace }} --for stc/{{ $labels.statefulcluster }}

    # increase() extrapolates, so two events can come to a little over two.
    - alert: HoldfastFailingOverOften
      expr: round(sum without (instance, pod) (increase(holdfast_failovers_total[1h]))) >= 3
      labels: {severity: warning}
      annotations:
        summary: "{{ $labels.namespace }}/{{ $labels.statefulcluster }} has failed over {{ $value }} times in an hour."
        description: >-
          Look for servers that run out of memory, and for nodes that come and go.
          Run: kubectl describe pods -n {{ $labels.namespace }} -l holdfast.dev/cluster={{ $labels.statefulcluster }}

    - alert: HoldfastHandoversFailing
      expr: round(sum without (instance, pod, result) (increase(holdfast_handovers_total{result="Failed"}[15m]))) >= 3
      labels: {severity: warning}
      annotations:
        summary: The primary of {{ $labels.namespace }}/{{ $labels.statefulcluster }} cannot hand over its role.
        description: >-
          {{ $value }} tries have failed in 15 minutes, and each may pause writes. Look for a replica that cannot keep up.
          Run: kubectl describe -n {{ $labels.namespace }} stc/{{ $labels.statefulcluster }}

    - alert: HoldfastTaskFailed
      expr: max without (instance, pod, state) (holdfast_tasks{state="Failed"})
      labels: {severity: warning}
      annotations:
        summary: A {{ $labels.action }} task on {{ $labels.namespace }}/{{ $labels.statefulcluster }} has failed.
        description: >-
          It is not tried again. Deleting it ends this alert.
          Run: kubectl get -n {{ $labels.namespace }} stt -o wide --field-selector spec.cluster={{ $labels.statefulcluster }}

    - alert: HoldfastChangesHeldLong
      expr: time() - max without (instance, pod) (holdfast_held_since_timestamp_seconds) > 30 * 86400
      labels: {severity: info}
      annotations:
        summary: Changes to {{ $labels.namespace }}/{{ $labels.statefulcluster }} have been held for over 30 days.
        description: >-
          They may include fixes. status.held lists them.
          Run: kubectl describe -n {{ $labels.namespace }} stc/{{ $labels.statefulcluster }}
