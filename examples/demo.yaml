# Four small daemons that need no root and no service manager:
#
#   go run ./examples/ensure-running apply examples/demo.yaml --backend process
#   go run ./examples/ensure-running logs demo-worker@a --backend process
#   go run ./examples/ensure-running remove examples/demo.yaml --backend process
owner: demo
services:
  demo-clock:
    exec: [/bin/sh, -c, "while :; do date; sleep 60; done"]
  demo-worker:
    exec: [/bin/sh, -c, 'while :; do echo "worker $0 is up"; sleep 60; done', "{instance}"]
    instances: [a, b, c]
    prune: true
    after: [demo-clock]
