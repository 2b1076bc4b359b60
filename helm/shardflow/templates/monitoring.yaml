{{- $name := include "shardflow.name" . }}
{{- $labels := include "shardflow.labels" (list . "monitoring") | fromYaml }}
{{- with .Values.monitoring.serviceMonitor }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace }}
  labels: {{ merge dict .labels $labels | toJson }}
spec:
  selector:
    matchLabels: {{ omit (include "shardflow.selector" (list $ "operator") | fromYaml) "app.kubernetes.io/component" | toJson }}
  endpoints:
    # A series' namespace is its workflow's, not the operator's.
    - {port: metrics, interval: {{ .interval }}, honorLabels: true}
    # The life-cycle service.
    - {port: http, interval: {{ .interval }}}
{{- end }}
{{- end }}
{{- with .Values.monitoring.alerts }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace }}
  labels: {{ merge dict .labels $labels | toJson }}
spec: {{- $.Files.Get "monitoring/alerts.yaml" | nindent 2 }}
{{- end }}
{{- end }}
{{- with .Values.monitoring.dashboard }}
{{- if .enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboard
  namespace: {{ $.Release.Namespace }}
  labels: {{ merge dict .labels $labels | toJson }}
data:
  shardflow.json: {{ $.Files.Get "monitoring/dashboard.json" | quote }}
{{- end }}
{{- end }}
