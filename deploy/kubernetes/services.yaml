# Any of the four may have more replicas. You provide the claim scheduler-logs and the SSH secrets.
apiVersion: apps/v1
kind: Deployment
metadata: {name: ingest}
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: batchguard, app.kubernetes.io/component: ingest}
  template:
    metadata:
      labels: {app.kubernetes.io/name: batchguard, app.kubernetes.io/component: ingest}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9470"}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: ingest
          image: batchguard
          args: [ingest]
          env:
            - {name: BATCHGUARD_CONFIG, value: /etc/batchguard/batchguard.toml}
            - {name: BATCHGUARD_LISTEN, value: "0.0.0.0:9470"}
            - {name: BATCHGUARD_NATS_URL, value: "nats://nats:4222"}
            - {name: BATCHGUARD_NATS_USER, value: ingest}
            - name: BATCHGUARD_NATS_PASSWORD
              valueFrom:
                secretKeyRef: {name: passwords, key: ingest.password}
          ports: [{name: metrics, containerPort: 9470}]
          startupProbe:
            httpGet: {path: /live, port: metrics}
            failureThreshold: 30
          livenessProbe:
            httpGet: {path: /live, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /health, port: metrics}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/batchguard}
            - {name: logs, mountPath: /logs, readOnly: true}
            - {name: ssh, mountPath: /ssh}
      volumes:
        - name: config
          configMap: {name: batchguard}
        - name: logs
          persistentVolumeClaim: {claimName: scheduler-logs, readOnly: true}
        - name: ssh
          secret: {secretName: ingest-ssh, defaultMode: 288, optional: true}  # mode 0440
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: detector}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: batchguard, app.kubernetes.io/component: detector}
  template:
    metadata:
      labels: {app.kubernetes.io/name: batchguard, app.kubernetes.io/component: detector}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9470"}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: detector
          image: batchguard
          args: [detector]
          env:
            - {name: BATCHGUARD_CONFIG, value: /etc/batchguard/batchguard.toml}
            - {name: BATCHGUARD_LISTEN, value: "0.0.0.0:9470"}
            - {name: BATCHGUARD_NATS_URL, value: "nats://nats:4222"}
            - {name: BATCHGUARD_NATS_USER, value: detector}
            - name: BATCHGUARD_NATS_PASSWORD
              valueFrom:
                secretKeyRef: {name: passwords, key: detector.password}
          ports: [{name: metrics, containerPort: 9470}]
          startupProbe:
            httpGet: {path: /live, port: metrics}
            failureThreshold: 30
          livenessProbe:
            httpGet: {path: /live, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /health, port: metrics}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/batchguard}
      volumes:
        - name: config
          configMap: {name: batchguard}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: actuator}
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: batchguard, app.kubernetes.io/component: actuator}
  template:
    metadata:
      labels: {app.kubernetes.io/name: batchguard, app.kubernetes.io/component: actuator}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9470"}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: actuator
          image: batchguard
          args: [actuator]
          env:
            - {name: BATCHGUARD_CONFIG, value: /etc/batchguard/batchguard.toml}
            - {name: BATCHGUARD_LISTEN, value: "0.0.0.0:9470"}
            - {name: BATCHGUARD_NATS_URL, value: "nats://nats:4222"}
            - {name: BATCHGUARD_NATS_USER, value: actuator}
            - name: BATCHGUARD_NATS_PASSWORD
              valueFrom:
                secretKeyRef: {name: passwords, key: actuator.password}
          ports: [{name: metrics, containerPort: 9470}]
          startupProbe:
            httpGet: {path: /live, port: metrics}
            failureThreshold: 30
          livenessProbe:
            httpGet: {path: /live, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /health, port: metrics}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/batchguard}
            - {name: ssh, mountPath: /ssh}
      volumes:
        - name: config
          configMap: {name: batchguard}
        - name: ssh
          secret: {secretName: actuator-ssh, defaultMode: 288, optional: true}  # mode 0440
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: notifier}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: batchguard, app.kubernetes.io/component: notifier}
  template:
    metadata:
      labels: {app.kubernetes.io/name: batchguard, app.kubernetes.io/component: notifier}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9470"}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: notifier
          image: batchguard
          args: [notifier]
          env:
            - {name: BATCHGUARD_CONFIG, value: /etc/batchguard/batchguard.toml}
            - {name: BATCHGUARD_LISTEN, value: "0.0.0.0:9470"}
            - {name: BATCHGUARD_NATS_URL, value: "nats://nats:4222"}
            - {name: BATCHGUARD_NATS_USER, value: notifier}
            - name: BATCHGUARD_NATS_PASSWORD
              valueFrom:
                secretKeyRef: {name: passwords, key: notifier.password}
          ports: [{name: metrics, containerPort: 9470}]
          startupProbe:
            httpGet: {path: /live, port: metrics}
            failureThreshold: 30
          livenessProbe:
            httpGet: {path: /live, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /health, port: metrics}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/batchguard}
      volumes:
        - name: config
          configMap: {name: batchguard}
