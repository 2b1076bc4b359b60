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
        - podSelector:
            matchLabels: {{- include "shardflow.selector" (list . "operator") | nindent 14 }}
        - podSelector:
            matchLabels: {app.kubernetes.io/managed-by: shardflow}
          {{- if not .Values.singleNamespace }}
          namespaceSelector: {}
          {{- end }}
        {{- range .Values.networkPolicy.minioFrom }}
        - {{ toJson . }}
        {{- end }}
{{- end }}
{{- end }}
