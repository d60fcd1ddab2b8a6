# A nightly rebuild inside one pod. Set the image, the config, the input and the output.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: imagenet-beam # Give this identity read access to the config and the input, and write access to the output.
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: imagenet-beam-rebuild
spec:
  schedule: "0 3 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid # Overlapping rebuilds are safe, but do the work twice.
  startingDeadlineSeconds: 3600
  jobTemplate:
    spec:
      activeDeadlineSeconds: 43200
      backoffLimit: 3 # A retry carries on where the last attempt stopped.
      podFailurePolicy:
        rules:
          - action: Ignore # An eviction or a preemption is no fault of the job's, so it does not use up a retry.
            onPodConditions: [{ type: DisruptionTarget, status: "True" }]
          - action: FailJob # Bad data or wrong usage, which no retry mends.
            onExitCodes: { operator: In, values: [1, 2] }
      template:
        spec:
          serviceAccountName: imagenet-beam
          restartPolicy: Never
          securityContext:
            runAsNonRoot: true
            runAsUser: 65534
            seccompProfile: { type: RuntimeDefault }
          containers:
            - name: rebuild
              image: imagenet-beam:0.2.0
              command: [imagenet-beam, rebuild]
              args:
                - --config=gs://my-bucket/dataset.toml # A copy of ../dataset.toml.
                - --input=gs://my-bucket/sources
                - --output=gs://my-bucket/dataset
                - --keep=3
                - --json
                - --direct_num_workers=4 # As many as the CPU request. The default counts the node's cores.
              env:
                - { name: NUMBA_CACHE_DIR, value: /tmp/numba }
              resources:
                requests: { cpu: "4", memory: 6Gi, ephemeral-storage: 8Gi }
                limits: { memory: 6Gi }
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: { drop: [ALL] }
              volumeMounts:
                - { name: scratch, mountPath: /tmp }
          volumes:
            - { name: scratch, emptyDir: {} }
