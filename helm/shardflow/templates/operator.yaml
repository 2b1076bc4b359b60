{{- $name := include "shardflow.name" . }}
{{- $runs := .Values.runs }}
{{- $podDefaults := pick $runs "nodeSelector" "tolerations" "serviceAccountName" }}
{{- $bundledEndpoint := printf "http://%s.%s.svc:9000" (include "shardflow.minio" .) .Release.Namespace }}
{{- $settings := dict
  "namespace" .Release.Namespace
  "singleNamespace" .Values.singleNamespace
  "labels" (include "shardflow.selector" (list . "operator") | fromYaml)
  "credentialsSecret" (include "shardflow.credentials" .)
  "image" (include "shardflow.image" .)
  "imagePullPolicy" .Values.image.pullPolicy
  "podDefaults" (set $podDefaults "imagePullSecrets" .Values.imagePullSecrets)
  "resources" $runs.resources
  "maxRuns" $runs.maxActive
  "maxRunsPerNamespace" $runs.maxActivePerNamespace
  "networkPolicies" .Values.networkPolicy.enabled
  "endpoint" (ternary $bundledEndpoint .Values.externalS3.endpoint .Values.minio.enabled)
}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "shardflow.labels" (list . "operator") | nindent 4 }}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "shardflow.selector" (list . "operator") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "shardflow.labels" (list . "operator") | nindent 8 }}
      annotations: {{ toJson .Values.operator.podAnnotations }}
    spec:
      {{- include "shardflow.pod" (list . .Values.operator) | nindent 6 }}
      serviceAccountName: {{ $name }}
      terminationGracePeriodSeconds: 10
      containers:
        - name: operator
          image: {{ include "shardflow.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [python, -m, shardflow.controller]
          env:
            - name: SHARDFLOW_SETTINGS
              value: {{ toJson $settings | replace "$" "$$" | quote }}
            - name: SHARDFLOW_SEED
              valueFrom: {secretKeyRef: {name: {{ include "shardflow.credentials" . }}, key: seed}}
            {{- if .Values.minio.enabled }}
            {{- include "shardflow.rootKeys" . | nindent 12 }}
            {{- end }}
            {{- if .Values.lifecycle.enabled }}
            {{- include "shardflow.lifecycleToken" . | nindent 12 }}
            - name: SHARDFLOW_LIFECYCLE_URL
              value: http://{{ include "shardflow.lifecycle" . }}.{{ .Release.Namespace }}.svc:8080
            {{- end }}
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 180
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 15
          resources: {{ toJson .Values.operator.resources }}
          {{- include "shardflow.confined" . | nindent 10 }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {medium: Memory, sizeLimit: 16Mi}}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "shardflow.labels" (list . "operator") | nindent 4 }}
spec:
  selector: {{- include "shardflow.selector" (list . "operator") | nindent 4 }}
  ports:
    - {name: metrics, port: 8080, targetPort: http}
