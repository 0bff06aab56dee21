# A Salt master, its own minion and two proxies, on Linux, macOS or OpenBSD.
salt:
  master: {}
  minion:
    master: localhost
  proxies:
    master: localhost
    instances: [edge-1, core.example.com]
    prune: true
    config:
      proxy: {proxytype: dummy}
