{{- /* `helm test` runs a real workflow, which takes the operator, the image, a driver and the store. */}}
{{- $name := printf "%s-test" (include "shardflow.name" .) }}
{{- define "shardflow.testMetadata" -}}
metadata:
  name: {{ include "shardflow.name" (first .) }}-test
  namespace: {{ (first .).Release.Namespace }}
  labels: {{- include "shardflow.labels" (list (first .) "test") | nindent 4 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-weight: {{ last . | quote }}
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
apiVersion: v1
kind: ServiceAccount
{{ include "shardflow.testMetadata" (list . 0) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "shardflow.testMetadata" (list . 0) }}
rules:
  - {apiGroups: [shardflow.io], resources: [workflows], resourceNames: [{{ $name }}], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "shardflow.testMetadata" (list . 0) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: shardflow.io/v1alpha1
kind: Workflow
{{ include "shardflow.testMetadata" (list . 0) }}
spec:
  workers: {pendingDeadline: 3m}
  history: {limit: 1}
  tasks:
    - {name: answer, sql: SELECT 42 AS answer}
---
apiVersion: v1
kind: Pod
{{ include "shardflow.testMetadata" (list . 1) }}
spec:
  {{- include "shardflow.pod" (list . .Values.operator) | nindent 2 }}
  serviceAccountName: {{ $name }}
  restartPolicy: Never
  activeDeadlineSeconds: 280
  containers:
    - name: wait
      image: {{ include "shardflow.image" . | quote }}
      imagePullPolicy: {{ .Values.image.pullPolicy }}
      resources: {{ toJson .Values.operator.resources }}
      {{- include "shardflow.confined" . | nindent 6 }}
      command:
        - python
        - -c
        - |
          import time
          from kubernetes import client, config

          config.load_incluster_config()
          path = ("shardflow.io", "v1alpha1", "{{ .Release.Namespace }}", "workflows", "{{ $name }}")
          status = {}
          while status.get("phase") not in ("Succeeded", "Failed", "Cancelled"):
              time.sleep(0.5)
              status = client.CustomObjectsApi().get_namespaced_custom_object(*path).get("status", {})
          print(status["message"])
          raise SystemExit(status["phase"] != "Succeeded")
