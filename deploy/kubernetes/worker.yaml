# Runs training and re-extraction, so that they take no cores or memory from the doors.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: facegate-worker
spec:
  replicas: 1
  selector:
    matchLabels: { app.kubernetes.io/component: worker }
  template:
    metadata:
      labels: { app.kubernetes.io/component: worker }
    spec:
      containers:
        - name: facegate
          command: [facegate, worker]
          resources:
            requests: { cpu: "1", memory: 1Gi }
            limits: { memory: 4Gi }
