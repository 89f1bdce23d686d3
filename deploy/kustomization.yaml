# deploy/make-secrets.sh, then: kubectl apply -k deploy
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: batchguard

resources:
  - kubernetes/namespace.yaml
  - kubernetes/nats.yaml
  - kubernetes/services.yaml
  - kubernetes/network.yaml

images:
  - {name: batchguard, newName: registry.example.org/batchguard, newTag: 0.1.0}

configMapGenerator:
  - name: batchguard
    files: [kubernetes/batchguard.toml]
  - name: nats
    files: [nats/nats.conf, nats/accounts.conf]

secretGenerator:
  - name: passwords
    files:
      - secrets/passwords.conf
      - secrets/ingest.password
      - secrets/detector.password
      - secrets/actuator.password
      - secrets/notifier.password
