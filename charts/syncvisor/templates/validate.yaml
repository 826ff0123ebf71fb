{{- /* Helm renders this file first, as the last by name. */}}
{{- if not (and (hasKey .Values "rbac") (hasKey .Values "metrics")) }}
{{- fail "The chart's own defaults are missing. From another chart, upgrade with --reset-then-reuse-values, not --reuse-values." }}
{{- end }}
{{- if and (gt (int .Values.replicas) 1) (not .Values.enableLeaderElection) }}
{{- fail "replicas is above 1, so enableLeaderElection must be true" }}
{{- end }}
