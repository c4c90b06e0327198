{{- define "berth.services" }}
---
apiVersion: v1
kind: Service
metadata: {{- include "berth.metadata" . | nindent 2 }}
spec:
  # A Pod's status matters most while it is not ready.
  publishNotReadyAddresses: true
  selector: {{- toYaml .selector | nindent 4 }}
  ports:
    - {name: status, port: 8081, targetPort: status}
{{- if .handlers.enabled }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "berth.metadata" (dict "name" (printf "%s-handlers" .name) "labels" .labels "root" .root) | nindent 2 }}
  {{- with .handlers.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .handlers.service.type }}
  selector: {{- toYaml .selector | nindent 4 }}
  ports:
    - name: handlers
      port: {{ .handlers.service.port }}
      targetPort: handlers
      appProtocol: {{ ternary "http" "https" (empty .handlers.tlsSecret) }}
{{- end }}
{{- if .serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- $labels := merge (dict) .labels (.serviceMonitor.labels | default dict) }}
  {{- include "berth.metadata" (dict "name" .name "labels" $labels "root" .root) | nindent 2 }}
spec:
  selector:
    matchLabels: {{- toYaml .selector | nindent 6 }}
  endpoints:
    - {port: status, path: /metrics, interval: {{ .serviceMonitor.interval }}}
{{- end }}
{{- end }}
{{- include "berth.each" (dict "root" $ "template" "berth.services") }}
