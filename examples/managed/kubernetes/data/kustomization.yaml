# One volume that all gateways share, for the path.data of servers in the cloud.
# A real API server accepts it. It is untested on real storage.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - claim.yaml
patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: fentaris
      spec:
        template:
          spec:
            containers:
              - name: gateway
                env:
                  - { name: FENTARIS_DATA_DIR, value: /var/lib/fentaris/data }
                volumeMounts:
                  - { name: data, mountPath: /var/lib/fentaris }
            volumes:
              - { name: data, persistentVolumeClaim: { claimName: fentaris-data } }
