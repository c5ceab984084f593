# Set the bucket and the images, create the secrets that docs/operations.md names, then: kubectl apply -k .
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - receiver.yaml
  - compact.yaml
  - drift.yaml
images:
  - name: replaygate
    newTag: 0.1.0
  - name: replaygate-suite
    newTag: latest
configMapGenerator:
  - name: replaygate-environment
    literals:
      - REPLAYGATE_STORE=s3://my-bucket/replaygate
      - AWS_REGION=us-east-1
  - name: replaygate-settings
    files:
      - replaygate.toml
