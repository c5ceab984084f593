# Runs `replaygate canary` as a step of an Argo Rollout. docs/canary.md shows the step.
# Argo fails the analysis on any exit but 0, so a canary that is still on hold after `wait` is not promoted.
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: replaygate-canary
spec:
  args:
    - name: canary
    - name: stable
    # It must hold your replaygate.toml and golden/, as the image of ../kubernetes/drift.yaml does.
    - name: image
    - name: store
    - name: attribute
      value: service.version
    - name: window
      value: 24h
    - name: wait
      value: 1h
  metrics:
    - name: replaygate
      provider:
        job:
          spec:
            # An exit of 1 is a verdict, not a fault to retry.
            backoffLimit: 0
            template:
              spec:
                restartPolicy: Never
                automountServiceAccountToken: false
                enableServiceLinks: false
                securityContext:
                  runAsNonRoot: true
                  runAsUser: 10001
                  fsGroup: 10001
                containers:
                  - name: canary
                    image: "{{args.image}}"
                    args:
                      - canary
                      - --stable={{args.stable}}
                      - --by={{args.attribute}}
                      - --window={{args.window}}
                      - --wait={{args.wait}}
                      - --
                      - "{{args.canary}}"
                    env:
                      - {name: REPLAYGATE_STORE, value: "{{args.store}}"}
                    envFrom:
                      - secretRef: {name: replaygate-bucket, optional: true}
                      - secretRef: {name: replaygate-provider, optional: true}
                    securityContext:
                      allowPrivilegeEscalation: false
                      readOnlyRootFilesystem: true
                      capabilities: {drop: [ALL]}
                    volumeMounts:
                      - {name: key, mountPath: /keys, readOnly: true}
                      - {name: scratch, mountPath: /tmp}
                volumes:
                  - {name: key, secret: {secretName: replaygate-key, defaultMode: 0440}}
                  - {name: scratch, emptyDir: {}}
