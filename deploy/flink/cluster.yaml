# A session cluster for the Flink Kubernetes operator, and Beam's job server in front of it.
apiVersion: flink.apache.org/v1beta1
kind: FlinkDeployment
metadata:
  name: imagenet-beam
spec:
  image: flink:1.20.3-java17
  flinkVersion: v1_20
  mode: standalone # The task managers stay up between jobs.
  serviceAccount: flink # The operator's Helm chart makes it. The workers reach storage under this identity.
  flinkConfiguration:
    taskmanager.numberOfTaskSlots: "4"
    restart-strategy.type: fixed-delay
    restart-strategy.fixed-delay.attempts: "3"
    restart-strategy.fixed-delay.delay: 10 s
  jobManager:
    resource: { cpu: 1, memory: 2048m }
    podTemplate:
      spec:
        securityContext:
          runAsNonRoot: true
          runAsUser: 9999 # The user `flink` of Flink's image, which owns its folders.
          runAsGroup: 9999
          seccompProfile: { type: RuntimeDefault }
        containers:
          - name: flink-main-container # The operator fills in the rest of the container with this name.
            securityContext:
              allowPrivilegeEscalation: false
              capabilities: { drop: [ALL] }
  taskManager:
    replicas: 2
    resource: { cpu: 1, memory: 2048m } # No image passes through Flink.
    podTemplate:
      spec:
        securityContext:
          runAsNonRoot: true
          runAsUser: 9999
          runAsGroup: 9999
          seccompProfile: { type: RuntimeDefault }
        containers:
          - name: flink-main-container
            securityContext:
              allowPrivilegeEscalation: false
              capabilities: { drop: [ALL] }
          # A task manager and its workers call each other on localhost, so they share a pod.
          - name: workers
            image: imagenet-beam:0.2.0
            args: [--worker_pool]
            readinessProbe:
              tcpSocket: { port: 50000 }
            resources:
              requests: { cpu: "4", memory: 6Gi, ephemeral-storage: 8Gi }
              limits: { memory: 6Gi }
            securityContext:
              runAsUser: 65534
              runAsGroup: 65534
              allowPrivilegeEscalation: false
              capabilities: { drop: [ALL] }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: imagenet-beam-job-server
spec:
  replicas: 1 # It holds the state of its jobs in memory.
  selector:
    matchLabels: { app: imagenet-beam-job-server }
  template:
    metadata:
      labels: { app: imagenet-beam-job-server }
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        runAsGroup: 65534
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: job-server
          image: apache/beam_flink1.20_job_server:2.78.0
          args: [--flink-master=imagenet-beam-rest:8081, --job-host=0.0.0.0]
          readinessProbe:
            tcpSocket: { port: 8099 }
          resources:
            requests: { cpu: 500m, memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
---
apiVersion: v1
kind: Service
metadata:
  name: imagenet-beam-job-server
spec:
  selector: { app: imagenet-beam-job-server }
  ports:
    - { name: artifacts, port: 8098 }
    - { name: jobs, port: 8099 }
