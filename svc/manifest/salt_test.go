package manifest_test

import (
	"strings"
	"testing"
	"time"

	"github.com/svckit/svckit/svc"
	"github.com/svckit/svckit/svc/salt"
)

func TestSaltKeys(t *testing.T) {
	got := mustRead(t, `
owner: ops
salt:
  config_dir: /opt/salt
  master: {manage_package: no, manage_service: no, manage_config: no}
  minion:
    master: [salt1, salt2]
    master_type: Failover
    master_failback: yes
    random_master: yes
    master_port: "4507"
    hash_type: sha512
    minion_id: 007
    ping: yes
    package_ensure: 3006.10
    manage_docker_service: yes
    service_ensure: stopped
    service_enable: no
    settle: 9s
  proxies:
    master: localhost
    instances: [1.10, no]
    prune: all
    batch: 2
    ping: yes
    settle: 10s
    config: {a: 1}
    instance_config: {1.10: {b: 2}}
`)
	want, err := salt.Host{
		Owner: "ops", ConfigDir: "/opt/salt",
		Master: &salt.Master{Management: salt.Management{SkipPackage: true, SkipService: true, SkipConfig: true}},
		Minion: &salt.Minion{
			Master: []string{"salt1", "salt2"}, MasterType: salt.Failover, MasterFailback: true, RandomMaster: true,
			MasterPort: 4507, HashType: "sha512", ID: "007", Ping: true,
			Management: salt.Management{PackageEnsure: "3006.10", State: svc.Stopped, Enabled: svc.Off, Settle: new(9 * time.Second)},
		},
		Proxies: &salt.Proxies{
			Master: []string{"localhost"}, Instances: []string{"1.10", "no"}, Prune: svc.PruneAll, Batch: svc.Batch{Count: 2},
			Ping: true, Settle: new(10 * time.Second), Config: "a: 1", InstanceConfig: map[string]salt.Config{"1.10": "b: 2"},
		},
	}.Specs()
	if err != nil {
		t.Fatal(err)
	}
	equal(t, got, want)
}

func TestSaltTakesPuppetsWords(t *testing.T) {
	equal(t, mustRead(t, "salt: {minion: {service_ensure: false, package_ensure: present}}"),
		mustRead(t, "salt: {minion: {service_ensure: stopped, package_ensure: installed}}"))
}

func TestSaltConfigKeepsItsQuoting(t *testing.T) {
	settings := func(text string) string {
		_, body, _ := strings.Cut(mustRead(t, text)[0].Files[0].Content, "\n")
		return body
	}
	equal(t, settings(`
x-shared: &shared {auto_accept: no, timeout: 5}
salt:
  master:
    config:
      <<: *shared # a comment
      timeout: 1.50
      names: ['no', !!str 7, 007, null]
`), "auto_accept: no\ntimeout: 1.50\nnames:\n  - \"no\"\n  - \"7\"\n  - 007\n  - null\n")
	equal(t, settings(`{"salt": {"master": {"config": {"a": 5, "b": "5", "c": false}}}}`), "\"a\": 5\n\"b\": \"5\"\n\"c\": false\n")
}

func TestRefusedSalt(t *testing.T) {
	for body, want := range map[string]string{
		"{}":                                     "m.yaml:2: salt: needs master, minion or proxies",
		"proxies:":                               "m.yaml:2: salt.proxies: expected a map",
		"master:\nproxies:\n  master: a":         "m.yaml:3: salt-proxy: ",
		"proxies: {prune: true}":                 "m.yaml:2: salt.proxies: prune needs instances",
		"minion: {master: []}":                   "name a master",
		"minion: {mastr: a}":                     `did you mean "master"?`,
		"master:\nminion:\n  master_port: 70000": "m.yaml:3: salt-minion: master_port",
		"master: {config: {a: 1, a: 2}}":         `duplicate key "a"`,
		"master:\n  config:\n    a:":             "m.yaml:4: salt.master.config.a: expected a value",
	} {
		_, err := read("salt:\n  " + strings.ReplaceAll(body, "\n", "\n  "))
		refused(t, err, want)
	}
}
