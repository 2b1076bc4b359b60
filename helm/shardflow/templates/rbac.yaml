{{- $name := include "shardflow.name" . }}
{{- $role := ternary "Role" "ClusterRole" .Values.singleNamespace }}
{{- $plurals := list }}
{{- range $path, $_ := .Files.Glob "definitions/*.yaml" }}
{{- $plurals = append $plurals (base $path | trimSuffix ".yaml") }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "shardflow.labels" (list . "operator") | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $role }}
metadata:
  name: {{ $name }}-operator
  {{- if .Values.singleNamespace }}
  namespace: {{ .Release.Namespace }}
  {{- end }}
  labels: {{- include "shardflow.labels" (list . "operator") | nindent 4 }}
rules:
  {{- range $plurals }}
  - {apiGroups: [shardflow.io], resources: [{{ . }}], verbs: [get, list, watch, patch]}
  - {apiGroups: [shardflow.io], resources: [{{ . }}/status], verbs: [patch]}
  - {apiGroups: [shardflow.io], resources: [{{ . }}/finalizers], verbs: [update]}
  {{- end }}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [batch], resources: [jobs], verbs: [list, watch, create, delete]}
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, create, patch, delete]}
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [shardflow-store, shardflow-lifecycle], verbs: [get, patch]}
  {{- if not .Values.singleNamespace }}
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
  {{- end }}
  - {apiGroups: [""], resources: [events], verbs: [create, list]}
  {{- if .Values.networkPolicy.enabled }}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [create]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $role }}Binding
metadata:
  name: {{ $name }}-operator
  {{- if .Values.singleNamespace }}
  namespace: {{ .Release.Namespace }}
  {{- end }}
  labels: {{- include "shardflow.labels" (list . "operator") | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $role }}, name: {{ $name }}-operator}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
{{- range $level := list "view" "edit" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $role }}
metadata:
  name: {{ $name }}-{{ $level }}
  {{- if $.Values.singleNamespace }}
  namespace: {{ $.Release.Namespace }}
  {{- end }}
  labels:
    {{- include "shardflow.labels" (list $ "operator") | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-{{ $level }}: "true"
rules:
  - {apiGroups: [shardflow.io], resources: {{ toJson $plurals }}, verbs: [get, list, watch]}
  {{- if eq $level "edit" }}
  - {apiGroups: [shardflow.io], resources: {{ toJson $plurals }}, verbs: [create, update, patch, delete, deletecollection]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [shardflow-store, shardflow-lifecycle], verbs: [get]}
  {{- range $component := list "minio" "lifecycle" }}
  {{- if (get $.Values $component).enabled }}
  - {apiGroups: [""], resources: [pods, pods/portforward], resourceNames: [{{ $name }}-{{ $component }}-0], verbs: [get]}
  - {apiGroups: [""], resources: [pods/portforward], resourceNames: [{{ $name }}-{{ $component }}-0], verbs: [create]}
  {{- end }}
  {{- end }}
  {{- end }}
{{- end }}
