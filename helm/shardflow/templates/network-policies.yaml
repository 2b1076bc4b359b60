{{- /* The operator adds the policy for a run's pods to each namespace that has runs. */}}
{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "shardflow.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "shardflow.labels" (list . "operator") | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "shardflow.selector" (list . "operator") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: http}]
      {{- with .Values.networkPolicy.metricsFrom }}
      from: {{ toJson . }}
      {{- end }}
{{- if .Values.minio.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "shardflow.minio" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "shardflow.labels" (list . "minio") | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "shardflow.selector" (list . "minio") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: s3}]
      from:
        {{- include "shardflow.peers" . | nindent 8 }}
        - podSelector:
            matchLabels: {{- include "shardflow.selector" (list . "lifecycle") | nindent 14 }}
        {{- range .Values.networkPolicy.minioFrom }}
        - {{ toJson . }}
        {{- end }}
{{- end }}
{{- if .Values.lifecycle.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "shardflow.lifecycle" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "shardflow.labels" (list . "lifecycle") | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "shardflow.selector" (list . "lifecycle") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: http}]
      {{- /* Metrics share the port, so a Prometheus that may be anywhere opens it to all. */}}
      {{- if or .Values.networkPolicy.metricsFrom (not .Values.monitoring.serviceMonitor.enabled) }}
      from:
        {{- include "shardflow.peers" . | nindent 8 }}
        {{- range concat .Values.networkPolicy.lifecycleFrom .Values.networkPolicy.metricsFrom }}
        - {{ toJson . }}
        {{- end }}
      {{- end }}
{{- end }}
{{- end }}
