# Name a storageClassName that offers ReadWriteMany. A real API server accepts this. It is untested on real storage.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: fentaris-data
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: { storage: 10Gi }
