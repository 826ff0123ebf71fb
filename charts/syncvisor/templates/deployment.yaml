{{- $healthPort := include "syncvisor.port" (list . "health-address" ":8081") }}
{{- $pullSecrets := list }}
{{- range (.Values.global).imagePullSecrets }}
{{- $pullSecrets = append $pullSecrets (kindIs "string" . | ternary (dict "name" .) .) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "syncvisor.metadata" . | nindent 2 }}
  {{- $mark := dict "syncagent.kcp.io/chart-defaults" (include "syncvisor.defaults" .) }}
  annotations: {{- merge $mark (.Values.extraAnnotations | default dict) | toYaml | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    # Without a lease, nothing else would keep the old pod and the new one apart.
    type: {{ .Values.enableLeaderElection | ternary "RollingUpdate" "Recreate" }}
  selector:
    matchLabels: {{- include "syncvisor.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "syncvisor.labels" . | nindent 8 }}
      {{- with .Values.extraAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "syncvisor.serviceAccount" . | quote }}
      terminationGracePeriodSeconds: {{ add .Values.drainTimeoutSeconds 15 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "syncvisor.selector" . | nindent 14 }}
      {{- $optional := dict
        "securityContext" .Values.securityContext.pod
        "imagePullSecrets" $pullSecrets
        "initContainers" .Values.initContainers
        "hostAliases" (and (.Values.hostAliases).enabled .Values.hostAliases.values)
        "nodeSelector" .Values.nodeSelector
        "tolerations" .Values.tolerations
        "affinity" .Values.affinity }}
      {{- range $field, $value := $optional }}
      {{- with $value }}
      {{ $field }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      containers:
        - name: agent
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            {{- if .Values.kcpKubeconfig }}
            - --kcp-kubeconfig=/etc/syncvisor/kcp/kubeconfig
            {{- end }}
            - --health-address=:8081
            - --metrics-address=:8085
            {{- $flags := dict
              "namespace" (include "syncvisor.namespace" .)
              "apiexportendpointslice-ref" .Values.apiExportEndpointSliceName
              "tenant-clusters" .Values.tenantClusters
              "tenant-cluster-selector" .Values.tenantClusterSelector
              "agent-name" (include "syncvisor.agentName" .)
              "enable-leader-election" .Values.enableLeaderElection
              "drain-timeout" (printf "%ds" (int .Values.drainTimeoutSeconds))
              "published-resource-selector" .Values.publishedResourceSelector
              "disabled-controllers" (join "," .Values.disabledControllers)
              "kubeconfig" (and .Values.kubeconfig "/etc/syncvisor/service/kubeconfig")
              "kubeconfig-host-override" .Values.kubeconfigHostOverride
              "kubeconfig-ca-file-override" .Values.kubeconfigCAFileOverride }}
            {{- range $flag, $value := $flags }}
            {{- with $value }}
            - {{ printf "--%s=%v" $flag . | quote }}
            {{- end }}
            {{- end }}
            {{- range .Values.endpointRemaps }}
            - {{ printf "--remap-endpoint=%s=%s" .from .to | quote }}
            {{- end }}
            {{- range .Values.extraFlags }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: GOMEMLIMIT
              {{- include "syncvisor.memoryLimit" . | nindent 14 }}
          ports:
            - {name: health, containerPort: {{ $healthPort | default 8081 }}}
            - {name: metrics, containerPort: {{ include "syncvisor.port" (list . "metrics-address" ":8085") | default 8085 }}}
          {{- if $healthPort }}
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 3
            timeoutSeconds: 3
          {{- end }}
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext: {{- toYaml .Values.securityContext.agent | nindent 12 }}
          volumeMounts:
            # With a subPath, a rotated kubeconfig would never arrive.
            {{- if .Values.kcpKubeconfig }}
            - {name: kcp-kubeconfig, mountPath: /etc/syncvisor/kcp, readOnly: true}
            {{- end }}
            {{- if .Values.kubeconfig }}
            - {name: service-kubeconfig, mountPath: /etc/syncvisor/service, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        {{- with .Values.kcpKubeconfig }}
        - name: kcp-kubeconfig
          secret: {secretName: {{ quote . }}}
        {{- end }}
        {{- with .Values.kubeconfig }}
        - name: service-kubeconfig
          secret: {secretName: {{ quote . }}}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
