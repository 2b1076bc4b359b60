{{- define "shardflow.name" -}}
{{- ternary .Release.Name (printf "%s-shardflow" .Release.Name) (contains "shardflow" .Release.Name) | trunc 40 | trimSuffix "-" }}
{{- end }}

{{- define "shardflow.minio" -}}
{{ include "shardflow.name" . }}-minio
{{- end }}

{{- define "shardflow.lifecycle" -}}
{{ include "shardflow.name" . }}-lifecycle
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

{{- define "shardflow.lifecycleToken" -}}
- name: SHARDFLOW_LIFECYCLE_ADMIN_TOKEN
  valueFrom: {secretKeyRef: {name: {{ include "shardflow.credentials" . }}, key: lifecycleToken}}
{{- end }}

{{/* A volume that outlives the release. Takes the root context, a component and its storage values. */}}
{{- define "shardflow.claim" -}}
{{- $root := first . }}
{{- $storage := last . }}
{{- if not $storage.existingClaim }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ include "shardflow.name" $root }}-{{ index . 1 }}
  namespace: {{ $root.Release.Namespace }}
  labels: {{- include "shardflow.labels" (initial .) | nindent 4 }}
  annotations: {helm.sh/resource-policy: keep}
spec:
  accessModes: [ReadWriteOnce]
  {{- with $storage.className }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ $storage.size }}}
{{- end }}
{{- end }}

{{/* The right to port-forward to a component's pod. Takes the root context, the component and the subjects. */}}
{{- define "shardflow.clients" -}}
{{- $root := first . }}
{{- $name := printf "%s-%s" (include "shardflow.name" $root) (index . 1) }}
{{- $labels := include "shardflow.labels" (initial .) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-client
  namespace: {{ $root.Release.Namespace }}
  labels: {{- $labels | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [pods], resourceNames: [{{ $name }}-0], verbs: [get]}
  - {apiGroups: [""], resources: [pods/portforward], resourceNames: [{{ $name }}-0], verbs: [get, create]}
{{- with last . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}-client
  namespace: {{ $root.Release.Namespace }}
  labels: {{- $labels | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-client}
subjects: {{ toJson . }}
{{- end }}
{{- end }}

{{/* The operator and the pods of runs, as peers in a NetworkPolicy. */}}
{{- define "shardflow.peers" -}}
- podSelector:
    matchLabels: {{- include "shardflow.selector" (list . "operator") | nindent 6 }}
- podSelector:
    matchLabels: {app.kubernetes.io/managed-by: shardflow}
  {{- if not .Values.singleNamespace }}
  namespaceSelector: {}
  {{- end }}
{{- end }}
