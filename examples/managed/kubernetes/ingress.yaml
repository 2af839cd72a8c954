# A real API server accepts this. It is untested with an ingress controller.
# No session affinity is needed. Set your controller to pass WebSockets, to buffer no response, and to accept
# bodies of 32 MiB. Add ingressClassName unless your cluster has a default class.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: fentaris
spec:
  tls:
    - hosts: [mcp.example]
      secretName: fentaris-tls
  rules:
    - host: mcp.example
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: fentaris
                port: { name: http }
