apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - berth.yaml
images:
  # A placeholder. Set newName to where you pushed the image.
  - name: berth
    newName: berth
    newTag: 0.1.0
