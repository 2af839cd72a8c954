# kubectl apply -k examples/managed, after the steps in docs/deploy.md.
# A real API server accepts what it builds. It is untested on a real cluster.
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
# Once a server in the cloud uses path.data:
# components:
#   - kubernetes/data
