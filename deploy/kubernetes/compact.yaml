# Merges the day's small files, and deletes for good the runs that are more than 90 days old. It needs no key.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: replaygate-compact
spec:
  schedule: "30 0 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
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
            - name: compact
              image: replaygate
              args: [compact, --keep-days, "90"]
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              envFrom:
                - configMapRef: {name: replaygate-environment}
                - secretRef: {name: replaygate-bucket, optional: true}
              resources:
                requests: {cpu: "1", memory: 1Gi}
                limits: {memory: 2Gi}
              volumeMounts:
                - {name: scratch, mountPath: /tmp}
          volumes:
            - {name: scratch, emptyDir: {}}
