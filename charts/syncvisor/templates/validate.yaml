{{- /* Helm renders this file first, as the last by name. */}}
{{- if not (and (hasKey .Values "rbac") (hasKey .Values "metrics")) }}
{{- fail "The chart's own defaults are missing. From another chart, upgrade with --reset-then-reuse-values, not --reuse-values." }}
{{- end }}
{{- if ne (empty .Values.kcpKubeconfig) (empty .Values.apiExportEndpointSliceName) }}
{{- fail "To serve a kcp, set both kcpKubeconfig and apiExportEndpointSliceName." }}
{{- else if not (or .Values.kcpKubeconfig .Values.tenantClusters) }}
{{- fail "There would be no tenants. Set tenantClusters to true, or kcpKubeconfig and apiExportEndpointSliceName, or all three." }}
{{- else if and .Values.tenantClusterSelector (not .Values.tenantClusters) }}
{{- fail "tenantClusterSelector needs tenantClusters: true." }}
{{- else if and .Values.tenantClusters (without (.Values.disabledControllers | default list) "sync") }}
{{- fail "With tenantClusters the agent publishes, so disabledControllers takes only sync." }}
{{- end }}
{{- if and (gt (int .Values.replicas) 1) (not .Values.enableLeaderElection) }}
{{- fail "replicas is above 1, so enableLeaderElection must be true" }}
{{- end }}
