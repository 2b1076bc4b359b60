{{- if .Values.minio.enabled }}
{{- $name := include "shardflow.minio" . }}
{{- $minio := .Values.minio }}
{{- include "shardflow.claim" (list . "minio" $minio.storage) }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "shardflow.labels" (list . "minio") | nindent 4 }}
spec:
  serviceName: {{ $name }}
  replicas: 1
  podManagementPolicy: Parallel  # so that an upgrade replaces a pod that never became ready
  selector:
    matchLabels: {{- include "shardflow.selector" (list . "minio") | nindent 6 }}
  template:
    metadata:
      # Without the version, so that upgrading Shardflow does not restart the store.
      labels: {{- include "shardflow.selector" (list . "minio") | nindent 8 }}
    spec:
      {{- include "shardflow.pod" (list . $minio) | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        - name: minio
          image: {{ $minio.image | quote }}
          command: [minio, server, /data, --address, ":9000", --certs-dir, /tmp/certs, --quiet]
          env:
            {{- include "shardflow.rootKeys" . | nindent 12 }}
            - {name: MINIO_BROWSER, value: "off"}
            - {name: MINIO_UPDATE, value: "off"}
            - {name: HOME, value: /tmp}
          ports:
            - {name: s3, containerPort: 9000}
          startupProbe:
            httpGet: {path: /minio/health/cluster, port: s3}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 600
          livenessProbe:
            httpGet: {path: /minio/health/live, port: s3}
            periodSeconds: 30
            timeoutSeconds: 20
          resources: {{ toJson $minio.resources }}
          {{- include "shardflow.confined" . | nindent 10 }}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: {{ $minio.storage.existingClaim | default $name }}}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "shardflow.labels" (list . "minio") | nindent 4 }}
spec:
  selector: {{- include "shardflow.selector" (list . "minio") | nindent 4 }}
  ports:
    - {name: s3, port: 9000, targetPort: s3}
{{ include "shardflow.clients" (list . "minio" $minio.clients) }}
{{- end }}
