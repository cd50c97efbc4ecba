# A master, two workers and a parameter server. After `docker-compose up`, a client on this machine
# connects with tf.Session("grpc://127.0.0.1:2222"). TFMINI_PORT chooses another port.

x-task: &task
  build: .
  image: tfmini
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  volumes: ["checkpoints:/checkpoints"]
  environment:
    # The tasks listen on Compose's private network. If TFMINI_TOKEN is set where you run
    # docker-compose, they ask every caller for it; otherwise they take anyone who reaches them.
    TFMINI_TOKEN: ${TFMINI_TOKEN:-}
    TFMINI_INSECURE: "1"
    TFMINI_FILE_ROOTS: /checkpoints:/tmp
    TF_CONFIG: >-
      {"cluster": {"master": ["master:2222"],
                   "worker": ["worker0:2222", "worker1:2222"],
                   "ps": ["ps0:2222"]}}
  healthcheck:
    test: ["CMD-SHELL", "tfmini health $$(hostname):2222"]
    interval: 10s
    timeout: 10s
    retries: 3
    start_period: 30s

services:
  master:
    <<: *task
    command: master
    ports: ["127.0.0.1:${TFMINI_PORT:-2222}:2222"]
  worker0:
    <<: *task
    command: worker --index 0
  worker1:
    <<: *task
    command: worker --index 1
  ps0:
    <<: *task
    command: ps

volumes:
  checkpoints:
