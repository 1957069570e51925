# Health checks for Argo CD, as a patch for its ConfigMap. They need none of Lua's libraries.
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
data:
  resource.customizations.health.holdfast.dev_StatefulCluster: |
    local status, conditions = obj.status or {}, {}
    for _, condition in ipairs(status.conditions or {}) do
      conditions[condition.type] = condition
    end
    local function is(type, value)
      return conditions[type] ~= nil and conditions[type].status == value
    end

    local ready = conditions.Ready
    if ready == nil or status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "Waiting for the operator to see this spec"}
    end
    local message = ready.reason .. ": " .. ready.message

    -- Degraded fails a sync, so it is kept for what will not pass by itself. A failover will.
    if is("Stalled", "True") then
      return {status = "Degraded", message = message}
    end
    if is("Ready", "True") then
      if status.held ~= nil then
        message = message .. "; the operator holds back its own changes, as revision " .. status.held.revision
      end
      return {status = "Healthy", message = message}
    end

    if status.waitingUntil ~= nil then
      message = message .. " (until " .. status.waitingUntil .. ")"
    end
    -- These wait for a person or for the calendar. A soak and a queue are part of a rollout that is under way.
    if (ready.reason == "Paused" or ready.reason == "OutsideWindow") and not is("Available", "False") then
      return {status = "Suspended", message = message}
    end
    return {status = "Progressing", message = message}

  resource.customizations.health.holdfast.dev_StatefulTask: |
    local conditions = {}
    for _, condition in ipairs((obj.status or {}).conditions or {}) do
      conditions[condition.type] = condition
    end

    local complete, failed = conditions.Complete, conditions.Failed
    if failed ~= nil and failed.status == "True" then
      return {status = "Degraded", message = failed.reason .. ": " .. (complete or failed).message}
    end
    if complete == nil then
      return {status = "Progressing", message = "Waiting for the operator to see this task"}
    end
    local message = complete.reason .. ": " .. complete.message
    return {status = complete.status == "True" and "Healthy" or "Progressing", message = message}
