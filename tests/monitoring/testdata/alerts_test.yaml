# For `promtool test rules`. Pod a leads first, and pod b is its standby.
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
- name: a standby alone is no operator
  interval: 1m
  input_series:
  - {series: 'holdfast_leader{pod="a"}', values: 1x9 stale}
  - {series: 'holdfast_leader{pod="b"}', values: 0x19 1x5}
  alert_rule_test:
  - {alertname: HoldfastOperatorDown, eval_time: 14m}
  - alertname: HoldfastOperatorDown
    eval_time: 15m
    exp_alerts:
    - exp_labels: {severity: critical}
      exp_annotations:
        summary: No Holdfast operator is leading, or none is being scraped.
        description: "Databases go on serving, but nothing fails them over, and Holdfast's other alerts cannot fire. Run: kubectl get pods -A -l app.kubernetes.io/name=holdfast,app.kubernetes.io/component=operator"
  - {alertname: HoldfastOperatorDown, eval_time: 20m}

- name: an outage fires through a change of leader, and a blip in another namespace does not
  interval: 1m
  input_series:
  - {series: 'holdfast_cluster_available{namespace="shop",statefulcluster="store",pod="a"}', values: 1 0 stale}
  - {series: 'holdfast_cluster_available{namespace="shop",statefulcluster="store",pod="b"}', values: _ _ 0 0 1}
  - {series: 'holdfast_cluster_available{namespace="blog",statefulcluster="store",pod="b"}', values: _ _ 1 0 1}
  alert_rule_test:
  - {alertname: HoldfastClusterUnavailable, eval_time: 2m}
  - alertname: HoldfastClusterUnavailable
    eval_time: 3m
    exp_alerts:
    - exp_labels: {severity: critical, namespace: shop, statefulcluster: store}
      exp_annotations:
        summary: Clients cannot write to shop/store.
        description: "The condition Available says why. Run: kubectl describe -n shop stc/store"
  - {alertname: HoldfastClusterUnavailable, eval_time: 4m}

- name: a stall names its reason
  interval: 1m
  input_series:
  - {series: 'holdfast_cluster_stalled{namespace="shop",statefulcluster="store",reason="RolledBack",pod="a"}', values: 1x5 stale}
  alert_rule_test:
  - {alertname: HoldfastClusterStalled, eval_time: 4m}
  - alertname: HoldfastClusterStalled
    eval_time: 5m
    exp_alerts:
    - exp_labels: {severity: warning, namespace: shop, statefulcluster: store, reason: RolledBack}
      exp_annotations:
        summary: "shop/store is stalled: RolledBack."
        description: "It cannot reach its spec without help. The condition Stalled says why. Run: kubectl describe -n shop stc/store"
  - {alertname: HoldfastClusterStalled, eval_time: 6m}

- name: a member may be down for as long as a rollout lasts
  interval: 1m
  input_series:
  - {series: 'holdfast_members_wanted{namespace="shop",statefulcluster="store",pod="a"}', values: 3x40}
  - {series: 'holdfast_members_healthy{namespace="shop",statefulcluster="store",pod="a"}', values: 2x40}
  - {series: 'holdfast_rollout_in_progress{namespace="shop",statefulcluster="store",pod="a"}', values: 1x19 0x20}
  alert_rule_test:
  - {alertname: HoldfastMembersUnhealthy, eval_time: 34m}
  - alertname: HoldfastMembersUnhealthy
    eval_time: 35m
    exp_alerts:
    - exp_labels: {severity: warning, namespace: shop, statefulcluster: store}
      exp_annotations:
        summary: shop/store has too few healthy members.
        description: "It is 1 short, and rollouts wait for that. Its status says what each member waits for. Run: kubectl describe -n shop stc/store"

- name: the failover of a standby that has just taken the lead is seen
  interval: 1m
  input_series:
  - {series: 'holdfast_failovers_total{namespace="shop",statefulcluster="store",pod="a"}', values: 0x4 stale}
  - {series: 'holdfast_failovers_total{namespace="shop",statefulcluster="store",pod="b"}', values: 0x4 1x20}
  alert_rule_test:
  - {alertname: HoldfastFailedOver, eval_time: 4m}
  - alertname: HoldfastFailedOver
    eval_time: 5m
    exp_alerts:
    - exp_labels: {severity: info, namespace: shop, statefulcluster: store}
      exp_annotations:
        summary: shop/store has failed over.
        description: "Its primary was lost, perhaps with writes that no replica had yet. Run: kubectl events -n shop --for stc/store"
  - {alertname: HoldfastFailedOver, eval_time: 21m}

- name: failovers add up across operators
  interval: 1m
  input_series:
  - {series: 'holdfast_failovers_total{namespace="shop",statefulcluster="store",pod="a"}', values: 0x19 1x9 2x9 stale}
  - {series: 'holdfast_failovers_total{namespace="shop",statefulcluster="store",pod="b"}', values: 0x49 1x9}
  alert_rule_test:
  - {alertname: HoldfastFailingOverOften, eval_time: 49m}
  - alertname: HoldfastFailingOverOften
    eval_time: 50m
    exp_alerts:
    - exp_labels: {severity: warning, namespace: shop, statefulcluster: store}
      exp_annotations:
        summary: shop/store has failed over 3 times in an hour.
        description: "Look for servers that run out of memory, and for nodes that come and go. Run: kubectl describe pods -n shop -l holdfast.dev/cluster=store"

- name: only failed handovers count
  interval: 1m
  input_series:
  - {series: 'holdfast_handovers_total{namespace="shop",statefulcluster="store",result="Completed",pod="a"}', values: 0+1x20}
  - {series: 'holdfast_handovers_total{namespace="shop",statefulcluster="store",result="Failed",pod="a"}', values: 0x15 1 2 3}
  alert_rule_test:
  - {alertname: HoldfastHandoversFailing, eval_time: 17m}
  - alertname: HoldfastHandoversFailing
    eval_time: 18m
    exp_alerts:
    - exp_labels: {severity: warning, namespace: shop, statefulcluster: store}
      exp_annotations:
        summary: The primary of shop/store cannot hand over its role.
        description: "3 tries have failed in 15 minutes, and each may pause writes. Look for a replica that cannot keep up. Run: kubectl describe -n shop stc/store"

- name: a failed task fires until it is deleted
  interval: 1m
  input_series:
  - {series: 'holdfast_tasks{namespace="shop",statefulcluster="store",action="Restart",state="Complete",pod="a"}', values: 1x2}
  - {series: 'holdfast_tasks{namespace="shop",statefulcluster="store",action="Replace",state="Failed",pod="a"}', values: 1 1 stale}
  alert_rule_test:
  - alertname: HoldfastTaskFailed
    eval_time: 1m
    exp_alerts:
    - exp_labels: {severity: warning, namespace: shop, statefulcluster: store, action: Replace}
      exp_annotations:
        summary: A Replace task on shop/store has failed.
        description: "It is not tried again. Deleting it ends this alert. Run: kubectl get -n shop stt -o wide --field-selector spec.cluster=store"
  - {alertname: HoldfastTaskFailed, eval_time: 2m}

# The clock starts at zero, so these changes were held 30 days less a minute before that.
- name: held changes are let be for 30 days
  interval: 1m
  input_series:
  - {series: 'holdfast_held_since_timestamp_seconds{namespace="shop",statefulcluster="store",pod="a"}', values: -2591940x2}
  alert_rule_test:
  - {alertname: HoldfastChangesHeldLong, eval_time: 1m}
  - alertname: HoldfastChangesHeldLong
    eval_time: 2m
    exp_alerts:
    - exp_labels: {severity: info, namespace: shop, statefulcluster: store}
      exp_annotations:
        summary: Changes to shop/store have been held for over 30 days.
        description: "They may include fixes. status.held lists them. Run: kubectl describe -n shop stc/store"
