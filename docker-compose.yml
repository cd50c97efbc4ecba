# A master, two workers and a parameter server. After `docker-compose up`, a client on this machine
# connects with tf.Session("grpc://127.0.0.1:2222"). TFMINI_PORT chooses another port.

x-container: &container
  image: tfmini
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-task: &task
  <<: *container
  pull_policy: never # `token` builds the image
  depends_on:
    token: { condition: service_completed_successfully }
  init: true
  restart: unless-stopped
  volumes: ["checkpoints:/checkpoints", "token:/var/lib/tfmini:ro"]
  environment:
    TFMINI_TOKEN: ${TFMINI_TOKEN:-} # the same as the file's; a change here restarts the tasks
    TFMINI_TOKEN_FILE: /var/lib/tfmini/token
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
  # Takes TFMINI_TOKEN or makes a token, leaves it in ~/.tfmini for your clients, and exits.
  # It mounts the home folder itself, since Docker would create a missing ~/.tfmini as root's.
  token:
    <<: *container
    build: .
    user: root
    cap_add: [SETUID, SETGID]
    security_opt: ["no-new-privileges:true", "label:disable"] # or SELinux shuts it out of the home
    network_mode: none
    volumes: ["token:/var/lib/tfmini", "${SUDO_HOME:-~}:/home/user"]
    environment:
      TFMINI_TOKEN: ${TFMINI_TOKEN:-}
    entrypoint: python -P -m tfmini_tools.launcher.compose_token
    command: /var/lib/tfmini/token /home/user ${TFMINI_PORT:-2222}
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
  token:
