# A Flink cluster on one machine: two task managers of two slots, each with a pool of Python workers.
# DATA is the folder that appears as /data. docs/flink.md has the commands.
name: imagenet-beam

x-flink: &flink
  image: flink:1.20.3-java17
  environment:
    FLINK_PROPERTIES: |
      jobmanager.rpc.address: jobmanager
      taskmanager.numberOfTaskSlots: 2
      restart-strategy.type: fixed-delay
      restart-strategy.fixed-delay.attempts: 3
      restart-strategy.fixed-delay.delay: 10 s

x-taskmanager: &taskmanager
  <<: *flink
  command: [taskmanager]
  depends_on: [jobmanager]

x-python: &python
  image: imagenet-beam:0.2.0
  pull_policy: never
  user: ${OWNER:-0}
  volumes:
    - ${DATA:?Set DATA to the folder of your archives}:/data

services:
  jobmanager:
    <<: *flink
    command: [jobmanager]
    ports: ["127.0.0.1:8081:8081"]

  job-server:
    image: apache/beam_flink1.20_job_server:2.78.0
    command: [--flink-master=jobmanager:8081, --job-host=job-server]
    depends_on: [jobmanager]

  taskmanager-1: *taskmanager
  taskmanager-2: *taskmanager

  # A task manager and its workers call each other on localhost, so they share a network namespace.
  workers-1:
    <<: *python
    command: [--worker_pool]
    network_mode: service:taskmanager-1
  workers-2:
    <<: *python
    command: [--worker_pool]
    network_mode: service:taskmanager-2

  # The command line, for `docker compose run`. The workers' image keeps Python and Beam the same on both sides.
  driver:
    <<: *python
    entrypoint: [imagenet-beam]
    profiles: [driver]
