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
                securityContext:
                  runAsNonRoot: true
                  runAsUser: 10001
                  fsGroup: 10001
                containers:
                  - name: canary
                    image: "{{args.image}}"
                    command: [replaygate]
                    args:
                      - canary
                      - --stable={{args.stable}}
                      - --by={{args.attribute}}
                      - --window={{args.window}}
                      - --wait={{args.wait}}
                      - --
                      - "{{args.canary}}"
                    workingDir: /etc/replaygate/config
                    env:
                      - name: REPLAYGATE_STORE
                        value: "{{args.store}}"
                      - name: REPLAYGATE_KEY_FILE
                        value: /etc/replaygate/key/key
                    envFrom:
                      # Access to the store, and to the judge if there is one.
                      - secretRef:
                          name: replaygate-env
                          optional: true
                    securityContext:
                      allowPrivilegeEscalation: false
                    volumeMounts:
                      - name: config
                        mountPath: /etc/replaygate/config
                        readOnly: true
                      - name: key
                        mountPath: /etc/replaygate/key
                        readOnly: true
                volumes:
                  # Holds replaygate.toml. It is required, since without it no safety rule would be checked.
                  - name: config
                    configMap:
                      name: replaygate-config
                  - name: key
                    secret:
                      secretName: replaygate-key
                      defaultMode: 0440
