# Teaches Argo CD the health of Weir's resources. Merge it into the ConfigMap argocd-cm.
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
data:
  resource.customizations: |
    "weir.dev/*":
      health.lua: |
        if obj.kind == "WorkerReport" then
          return {status = "Healthy"}
        end
        if obj.status == nil or obj.status.observedGeneration ~= obj.metadata.generation then
          return {status = "Progressing", message = "The operator has not seen this spec."}
        end
        local found = {}
        for _, condition in ipairs(obj.status.conditions or {}) do
          found[condition.type] = condition
        end
        local ready = found.Ready or {}
        if found.Stalled then
          return {status = "Degraded", message = found.Stalled.message}
        elseif found.Safe and found.Safe.status == "False" then
          return {status = "Degraded", message = found.Safe.message}
        elseif ready.status == "True" then
          return {status = "Healthy", message = ready.message}
        elseif ready.reason == "Suspended" or ready.reason == "ScaledToZero" then
          return {status = "Suspended", message = ready.message}
        end
        return {status = "Progressing", message = ready.message}
