# Replays the suite and fresh traffic each night. The job fails on a shift, so alert on failed jobs.
# Build its image in your project's CI:
#   FROM replaygate:0.1.0
#   COPY replaygate.toml ./
#   COPY golden golden
apiVersion: batch/v1
kind: CronJob
metadata:
  name: replaygate-drift
spec:
  schedule: "0 3 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      # A second try would pay for the model again, and could hide an alert.
      backoffLimit: 0
      activeDeadlineSeconds: 14400
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            fsGroup: 10001
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: drift
              image: replaygate-suite
              args: [drift, --model, "openai:gpt-4o", --report, /data/drift]
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              envFrom:
                - configMapRef: {name: replaygate-environment}
                - secretRef: {name: replaygate-bucket, optional: true}
                - secretRef: {name: replaygate-provider}
              resources:
                requests: {cpu: 500m, memory: 1Gi}
                limits: {memory: 2Gi}
              volumeMounts:
                - {name: history, mountPath: /data}
                - {name: key, mountPath: /keys, readOnly: true}
                - {name: scratch, mountPath: /tmp}
          volumes:
            - {name: history, persistentVolumeClaim: {claimName: replaygate-drift}}
            - {name: key, secret: {secretName: replaygate-key, defaultMode: 0440}}
            - {name: scratch, emptyDir: {}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: replaygate-drift
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 1Gi}
