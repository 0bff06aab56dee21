owner: ops
services:
  nginx:
    package: nginx
  com.example.agent:
    if_installed: true
  telnetd:
    state: stopped
    enabled: keep
  snmpd:
    instances_from: ids.txt
    args: [-D, "id={instance}"]
    prune: all
    batch: 3
  worker:
    exec: [bin/worker, --id, "{instance}", 007, 1.10, no, ""]
    description: Café queue worker
    user: worker
    group: staff
    dir: /var/lib/worker
    env: {MODE: fast, VERSION: 1.10, DEBUG: no, EMPTY: ""}
    env_file: secrets.env
    restart: on-failure
    restart_delay: 5s
    stop_timeout: 1m30s
    open_files: 8192
    reloadable: true
    unmask: true
    instances: [a, 007, 1.10, no]
    prune: true
    batch: 25%
    after: [nginx]
    package:
      - {name: worker, ensure: 1.10, names: {brew: queue-worker}}
      - {name: jq, ensure: latest}
    files:
      /etc/worker.conf: {content: "threads = 4\n", mode: "0640"}
      copy.conf: {source: conf/original.conf, owner: worker, group: staff, instance: 007}
    restart_on: [/etc/ssl/worker.pem]
    on_change: reload
    check: [worker, --check-config]
    ready:
      exec: [/usr/local/bin/worker, --ping, "{instance}"]
      timeout: 10s
    settle: 0s
    names: {launchd: com.example.worker}
    definitions:
      rcd: {exec: [/usr/local/sbin/worker]}
    native:
      systemd:
        Service:
          ProtectSystem: strict
          PrivateTmp: yes
          ReadWritePaths: [/var/a /var/b, /var/c]
      launchd: {ProcessType: Background}
      rcd: {rtable: 0, daemonizes: true}
