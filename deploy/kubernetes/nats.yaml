apiVersion: v1
kind: Service
metadata: {name: nats}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: nats}
  ports: [{name: client, port: 4222}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: nats}
spec:
  serviceName: nats
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: nats}
  template:
    metadata:
      labels: {app.kubernetes.io/name: nats}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10002
        fsGroup: 10002
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: nats
          image: nats:2.11-alpine
          args: [--config, /etc/nats/nats.conf, --addr, 0.0.0.0, --http_port, "8222"]
          ports:
            - {name: client, containerPort: 4222}
            - {name: monitor, containerPort: 8222}
          readinessProbe:
            httpGet: {path: /healthz, port: monitor}
          startupProbe:
            httpGet: {path: /healthz, port: monitor}
            failureThreshold: 60
          # After a full disk, JetStream stays off until a restart.
          livenessProbe:
            httpGet: {path: "/healthz?js-enabled-only=true", port: monitor}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/nats}
            - {name: store, mountPath: /var/lib/nats}
      volumes:
        - name: config
          projected:
            sources:
              - configMap: {name: nats}
              - secret:
                  name: passwords
                  items: [{key: passwords.conf, path: passwords.conf}]
  volumeClaimTemplates:
    - metadata: {name: store}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
