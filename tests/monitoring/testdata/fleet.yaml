clusters:
- metadata: {namespace: shop, name: rolling}
  spec: {engine: Valkey, replicas: 3}
  status:
    revision: new
    healthyMembers: 2
    members: [{name: rolling-0, revision: old}, {name: rolling-1}, {name: rolling-2, revision: new}]
    held: {changes: [one, another], since: "2027-01-01T00:00:00Z", operatorUpgrades: 3}
    conditions:
    - {type: Ready, status: "False", reason: RollingOut}
    - {type: Available, status: "True", reason: Writable}
    - {type: Stalled, status: "False", reason: RollingOut}
- metadata: {namespace: shop, name: down}
  spec: {engine: Redis, replicas: 2}
  status:
    conditions:
    - {type: Ready, status: "False", reason: ProgressDeadlineExceeded}
    - {type: Available, status: "False", reason: NewestData}
    - {type: Stalled, status: "True", reason: ProgressDeadlineExceeded}
# None of the rest has an availability to report.
- metadata: {namespace: shop, name: stopped}
  spec: {engine: Valkey, replicas: 3, stopped: true}
  status:
    conditions: [{type: Ready, status: "True", reason: Stopped}, {type: Available, status: "False", reason: Stopped}]
- metadata: {namespace: shop, name: new}
  spec: {engine: Valkey, replicas: 3}
  status:
    conditions: [{type: Ready, status: "False", reason: Creating}, {type: Available, status: "False", reason: Server}]
- metadata: {namespace: shop, name: unreached}
  spec: {engine: Valkey, replicas: 3}
  status:
    healthyMembers: 2
    conditions: [{type: Ready, status: "False", reason: Repairing}, {type: Available, status: Unknown, reason: Primary}]
- metadata: {namespace: shop, name: unseen}
  spec: {engine: Valkey, replicas: 3}
tasks:
- {metadata: {namespace: shop, name: a}, spec: {cluster: rolling, action: Restart}}
- {metadata: {namespace: shop, name: b}, spec: {cluster: rolling, action: Restart}}
- metadata: {namespace: shop, name: c}
  spec: {cluster: rolling, action: Restart}
  status: {startTime: "2027-01-01T00:00:00Z", conditions: [{type: Complete, status: "False", reason: Running}]}
- metadata: {namespace: shop, name: d}
  spec: {cluster: rolling, action: Switchover}
  status: {startTime: "2027-01-01T00:00:00Z", conditions: [{type: Complete, status: "True"}]}
- metadata: {namespace: shop, name: e}
  spec: {cluster: down, action: Replace}
  status: {startTime: "2027-01-01T00:00:00Z", conditions: [{type: Complete, status: "False"}, {type: Failed, status: "True"}]}
