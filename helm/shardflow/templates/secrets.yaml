{{- if not .Values.credentials.existingSecret }}
{{- $name := include "shardflow.credentials" . }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "shardflow.labels" (list . "operator") | nindent 4 }}
  annotations: {helm.sh/resource-policy: keep}
data:
  {{- range list "seed" "rootUser" "rootPassword" "lifecycleToken" }}
  {{ . }}: {{ get $kept . | default (randAlphaNum 40 | b64enc) }}
  {{- end }}
{{- end }}
{{- range $namespace, $store := .Values.externalS3.namespaces }}
---
apiVersion: v1
kind: Secret
metadata:
  name: shardflow-store
  namespace: {{ $namespace | quote }}
  labels: {{- include "shardflow.labels" (list $ "store") | nindent 4 }}
data:
  {{- $s3 := $.Values.externalS3 }}
  {{- $variables := dict "SHARDFLOW_STORE" $store.url "AWS_REGION" $s3.region "AWS_ENDPOINT_URL" $s3.endpoint "AWS_ACCESS_KEY_ID" $store.accessKeyId "AWS_SECRET_ACCESS_KEY" $store.secretAccessKey }}
  {{- range $variable, $value := $variables }}
  {{- if $value }}
  {{ $variable }}: {{ b64enc $value }}
  {{- end }}
  {{- end }}
{{- end }}
