# Receivers share the bucket and the key, and nothing else. Each keeps its journal on a volume of its own.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: replaygate
spec:
  serviceName: replaygate
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: replaygate}
  template:
    metadata:
      labels: {app.kubernetes.io/name: replaygate}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "4318"}
    spec:
      terminationGracePeriodSeconds: 120
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: receiver
          image: replaygate
          args: [serve, --grpc, "0.0.0.0:4317", --http, "0.0.0.0:4318", --token-file, /token/token]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          envFrom:
            - configMapRef: {name: replaygate-environment}
            - secretRef: {name: replaygate-bucket, optional: true}
          ports:
            - {name: otlp-grpc, containerPort: 4317}
            - {name: otlp-http, containerPort: 4318}
          startupProbe:
            httpGet: {path: /livez, port: otlp-http}
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /healthz, port: otlp-http}
            timeoutSeconds: 5
          # Not /healthz: a restart does not help a receiver that waits for its bucket.
          livenessProbe:
            httpGet: {path: /livez, port: otlp-http}
            timeoutSeconds: 10
            failureThreshold: 6
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 2Gi}
          volumeMounts:
            - {name: journal, mountPath: /data}
            - {name: key, mountPath: /keys, readOnly: true}
            - {name: token, mountPath: /token, readOnly: true}
            - {name: settings, mountPath: /project, readOnly: true}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - {name: key, secret: {secretName: replaygate-key, defaultMode: 0440}}
        - {name: token, secret: {secretName: replaygate-token, defaultMode: 0440}}
        - {name: settings, configMap: {name: replaygate-settings}}
        - {name: scratch, emptyDir: {}}
  volumeClaimTemplates:
    - metadata:
        name: journal
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
---
# Headless, so that a Collector finds every receiver and can route by trace id.
apiVersion: v1
kind: Service
metadata:
  name: replaygate
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: replaygate}
  ports:
    - {name: otlp-grpc, port: 4317, appProtocol: grpc}
    - {name: otlp-http, port: 4318, appProtocol: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: replaygate
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: replaygate}
