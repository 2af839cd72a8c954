# A real API server accepts these, under the restricted Pod Security Standard. They are untested on a real cluster.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: fentaris
spec:
  replicas: 3
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels: { app: fentaris }
  template:
    metadata:
      labels: { app: fentaris }
    spec:
      # Five seconds for the load balancer to notice, and 25 for calls to finish.
      terminationGracePeriodSeconds: 45
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        # Lets the gateway write a volume for path.data, and read a mounted secret of mode 0440.
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app: fentaris }
      containers:
        - name: gateway
          image: fentaris
          envFrom:
            # FENTARIS_DATABASE_URL, FENTARIS_BROKER_URL, FENTARIS_ENCRYPTION_KEY, and the variables that `secret` blocks name.
            - secretRef: { name: fentaris }
          ports:
            - { name: http, containerPort: 4000 }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 2
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 10
            timeoutSeconds: 5
          lifecycle:
            preStop:
              exec: { command: [sleep, "5"] }
          # Servers that run in the cloud count against this limit too.
          resources:
            requests: { cpu: 250m, memory: 256Mi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/fentaris/config, readOnly: true }
            - { name: home, mountPath: /home/fentaris }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: config, configMap: { name: fentaris-config } }
        - { name: home, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
---
apiVersion: v1
kind: Service
metadata:
  name: fentaris
spec:
  selector: { app: fentaris }
  ports:
    - { name: http, port: 80, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: fentaris
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: fentaris }
