# One build on the cluster of cluster.yaml. Set the image, the input and the output.
apiVersion: batch/v1
kind: Job
metadata:
  name: imagenet-beam-build
spec:
  backoffLimit: 2 # A retry carries on where the last attempt stopped.
  podFailurePolicy:
    rules:
      - action: Ignore # An eviction or a preemption is no fault of the job's, so it does not use up a retry.
        onPodConditions: [{ type: DisruptionTarget, status: "True" }]
      - action: FailJob # Bad data or wrong usage, which no retry mends.
        onExitCodes: { operator: In, values: [1, 2] }
  template:
    spec:
      serviceAccountName: flink
      restartPolicy: Never
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        runAsGroup: 65534
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: driver
          image: imagenet-beam:0.2.0
          command: [imagenet-beam, build]
          args:
            - --input=gs://my-bucket/images.tar
            - --output=gs://my-bucket/dataset
            - --runner=PortableRunner
            - --job_endpoint=imagenet-beam-job-server:8099
            - --artifact_endpoint=imagenet-beam-job-server:8098
            - --environment_type=EXTERNAL
            - --environment_config=localhost:50000
            - --parallelism=8
            - --sdk_worker_parallelism=4
          resources:
            requests: { cpu: 250m, memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
