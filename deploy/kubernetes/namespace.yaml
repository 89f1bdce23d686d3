apiVersion: v1
kind: Namespace
metadata:
  name: batchguard
  labels:
    pod-security.kubernetes.io/enforce: restricted
