# What the server and the job worker have in common. It is merged into both Deployments.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  # A new release migrates the database when it starts, so every pod of the old one must have stopped by then.
  # Recreate ensures that within one Deployment, and the anti-affinity across the two.
  strategy:
    type: Recreate
  template:
    spec:
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - labelSelector:
                matchLabels: { app.kubernetes.io/name: facegate }
              mismatchLabelKeys: [app.kubernetes.io/version]
              topologyKey: kubernetes.io/os # the same on every Linux node, so the rule covers the cluster
      terminationGracePeriodSeconds: 35
      automountServiceAccountToken: false
      enableServiceLinks: false # these would add variables whose names start with FACEGATE_
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      initContainers:
        # Fails if the image lacks the weights. Such a pod would be ready, but answer 503 for every neural gallery.
        - name: check-weights
          image: facegate
          command: [facegate, weights]
          envFrom:
            - configMapRef: { name: facegate-settings }
          resources:
            requests: { cpu: 100m, memory: 256Mi }
            limits: { memory: 512Mi }
          securityContext: &unprivileged
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
      containers:
        - name: facegate
          image: facegate
          envFrom:
            - configMapRef: { name: facegate-settings }
            - secretRef: { name: facegate }
          # Required. Without them each pod would make a database and an admin key of its own.
          env:
            - name: FACEGATE_DATABASE_URL
              valueFrom:
                secretKeyRef: { name: facegate, key: FACEGATE_DATABASE_URL }
            - name: FACEGATE_ADMIN_KEY
              valueFrom:
                secretKeyRef: { name: facegate, key: FACEGATE_ADMIN_KEY }
          securityContext: *unprivileged
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: data
          emptyDir: {}
        - name: tmp
          emptyDir: { medium: Memory }
