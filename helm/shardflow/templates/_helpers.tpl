{{- define "shardflow.name" -}}
{{- ternary .Release.Name (printf "%s-shardflow" .Release.Name) (contains "shardflow" .Release.Name) | trunc 40 | trimSuffix "-" }}
{{- end }}

{{- define "shardflow.minio" -}}
{{ include "shardflow.name" . }}-minio
{{- end }}

{{- define "shardflow.credentials" -}}
{{ .Values.credentials.existingSecret | default (printf "%s-credentials" (include "shardflow.name" .)) }}
{{- end }}

{{- define "shardflow.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{/* Takes the root context and a component. */}}
{{- define "shardflow.selector" -}}
app.kubernetes.io/name: shardflow
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "shardflow.labels" -}}
{{ include "shardflow.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{/* Takes the root context and a component's values. */}}
{{- define "shardflow.pod" -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- $fields := pick (last .) "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- range $field, $value := set $fields "imagePullSecrets" (first .).Values.imagePullSecrets }}
{{- if $value }}
{{ $field }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end }}

{{- define "shardflow.confined" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- define "shardflow.rootKeys" -}}
- name: MINIO_ROOT_USER
  valueFrom: {secretKeyRef: {name: {{ include "shardflow.credentials" . }}, key: rootUser}}
- name: MINIO_ROOT_PASSWORD
  valueFrom: {secretKeyRef: {name: {{ include "shardflow.credentials" . }}, key: rootPassword}}
{{- end }}
