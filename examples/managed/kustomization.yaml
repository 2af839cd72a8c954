# kubectl apply -k examples/managed, after the steps in docs/operations.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - kubernetes/gateway.yaml
  - kubernetes/ingress.yaml
configMapGenerator:
  - name: fentaris-config
    files: [fentaris.hcl]
images:
  - name: fentaris
    newName: registry.example/fentaris
    newTag: "1"
