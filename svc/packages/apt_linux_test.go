package packages_test

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/svckit/svckit/internal/systemdtest"
	"github.com/svckit/svckit/internal/testenv"
	"github.com/svckit/svckit/svc"
	"github.com/svckit/svckit/svc/packages"
	"github.com/svckit/svckit/systemd"
)

// repository makes two versions of a package the only source of the box. Its
// daemon notes what it started on, and its install script starts it.
const repository = `
mkdir -p /srv/repo && cd /srv/repo
for version in 1.0 2.0; do
	mkdir -p pkg/DEBIAN pkg/lib/systemd/system pkg/etc
	printf 'Package: toy\nVersion: %s-1\nArchitecture: all\nMaintainer: svckit\nDescription: toy\n' $version >pkg/DEBIAN/control
	printf '#!/bin/sh\nsystemctl daemon-reload && systemctl start toy\n' >pkg/DEBIAN/postinst
	chmod 755 pkg/DEBIAN/postinst
	echo /etc/toy.conf >pkg/DEBIAN/conffiles
	echo "default $version" >pkg/etc/toy.conf
	cat >pkg/lib/systemd/system/toy.service <<-END
		[Service]
		Type=notify
		NotifyAccess=all
		ExecStart=/bin/sh -c 'echo $version \$\$(cat /etc/toy.conf) >/run/toy; systemd-notify --ready; exec sleep infinity'
		[Install]
		WantedBy=multi-user.target
	END
	dpkg-deb --build pkg toy_$version.deb
	{
		cat pkg/DEBIAN/control
		printf 'Filename: toy_%s.deb\nSize: %s\nSHA256: %.64s\n\n' $version $(wc -c <toy_$version.deb) "$(sha256sum toy_$version.deb)"
	} >>Packages
done
rm -rf /etc/apt/sources.list.d /etc/apt/apt.conf.d/* /var/lib/apt/lists/*
echo 'deb [trusted=yes] file:/srv/repo ./' >/etc/apt/sources.list
`

func TestApt(t *testing.T) {
	testenv.Tool(t, "apt-get")
	if !systemdtest.Enter(t) {
		return
	}
	if out, err := exec.Command("sh", "-ec", repository).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	m := svc.New(systemd.New(systemd.Options{}), svc.WithSettle(100*time.Millisecond))
	defer func() { _ = m.Close() }()

	for _, step := range []struct{ ensure, actions, runsOn, fails string }{
		{ensure: "1.0", actions: "[install write enable start]", runsOn: "1.0 ours"},
		{ensure: "1.0", actions: "[]", runsOn: "1.0 ours"},
		{ensure: "installed", actions: "[]", runsOn: "1.0 ours"},
		{ensure: "9.9", actions: "[]", runsOn: "1.0 ours", fails: "no repository has version 9.9"},
		{ensure: "latest", actions: "[install restart]", runsOn: "2.0 ours"},
		{ensure: "latest", actions: "[]", runsOn: "2.0 ours"},
		{ensure: "1.0-1", actions: "[install restart]", runsOn: "1.0 ours"},
	} {
		report, err := m.Ensure(t.Context(), svc.Spec{
			Name:     "toy",
			Requires: []svc.Prerequisite{packages.Package{Name: "toy", Ensure: step.ensure}},
			Files:    []svc.File{{Path: "/etc/toy.conf", Content: "ours"}},
		})
		runsOn, _ := os.ReadFile("/run/toy")
		if (err == nil) != (step.fails == "") || !strings.Contains(fmt.Sprint(err), step.fails) ||
			fmt.Sprint(report.Services[0].Actions) != step.actions || string(runsOn) != step.runsOn+"\n" {
			t.Fatalf("%+v gave %v and %v, and the daemon runs on %q", step, report.Services[0].Actions, err, runsOn)
		}
	}

	gone := svc.Spec{Name: "toy", State: svc.Stopped, Requires: []svc.Prerequisite{packages.Package{Name: "toy", Ensure: packages.Absent}}}
	for _, changed := range []bool{true, false} {
		report, err := m.Ensure(t.Context(), gone)
		if status := report.Services[0].Status; err != nil || report.Changed() != changed || status.Active || status.Installed {
			t.Fatalf("removing gave %+v and %v", report, err)
		}
	}
}
