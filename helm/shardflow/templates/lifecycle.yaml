{{- if .Values.lifecycle.enabled }}
{{- $name := include "shardflow.lifecycle" . }}
{{- $lifecycle := .Values.lifecycle }}
{{- include "shardflow.claim" (list . "lifecycle" $lifecycle.storage) }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "shardflow.labels" (list . "lifecycle") | nindent 4 }}
spec:
  serviceName: {{ $name }}
  replicas: 1
  podManagementPolicy: Parallel  # so that an upgrade replaces a pod that never became ready
  selector:
    matchLabels: {{- include "shardflow.selector" (list . "lifecycle") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "shardflow.labels" (list . "lifecycle") | nindent 8 }}
    spec:
      {{- include "shardflow.pod" (list . $lifecycle) | nindent 6 }}
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 5
      containers:
        - name: lifecycle
          image: {{ include "shardflow.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [python, -m, shardflow.lifecycle.server, --data, /data, --host, 0.0.0.0]
          env:
            {{- include "shardflow.lifecycleToken" . | nindent 12 }}
            - {name: SHARDFLOW_WEBHOOKS, value: {{ join "," $lifecycle.webhooks | replace "$" "$$" | quote }}}
            - {name: SHARDFLOW_LIFECYCLE_RETENTION, value: {{ quote $lifecycle.retention }}}
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 600
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 30
            timeoutSeconds: 20
          resources: {{ toJson $lifecycle.resources }}
          {{- include "shardflow.confined" . | nindent 10 }}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: {{ $lifecycle.storage.existingClaim | default $name }}}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "shardflow.labels" (list . "lifecycle") | nindent 4 }}
spec:
  selector: {{- include "shardflow.selector" (list . "lifecycle") | nindent 4 }}
  ports:
    - {name: http, port: 8080, targetPort: http}
{{ include "shardflow.clients" (list . "lifecycle" ($lifecycle.clients | default .Values.minio.clients)) }}
{{- end }}
