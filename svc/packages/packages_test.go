package packages_test

import (
	"context"
	"errors"
	"io/fs"
	"strings"
	"testing"

	"github.com/svckit/svckit/backends/fake"
	"github.com/svckit/svckit/svc"
	"github.com/svckit/svckit/svc/driver"
	"github.com/svckit/svckit/svc/packages"
)

// scripted is a host with one package manager, whose answers follow its manual.
type scripted struct {
	driver.Lookup
	program string
	answers map[string]driver.Output // by a word of the command
	last    string
}

func (s *scripted) Program(path string) error {
	if path != s.program {
		return fs.ErrNotExist
	}
	return nil
}

func (s *scripted) Run(_ context.Context, argv ...string) (driver.Output, error) {
	s.last = strings.Join(argv, " ")
	for word, answer := range s.answers {
		if strings.Contains(s.last, word) {
			return answer, nil
		}
	}
	return driver.Output{}, nil
}

func TestOtherManagers(t *testing.T) {
	type answers = map[string]driver.Output
	const dnf, pkgAdd, brew = "/usr/bin/dnf", "/usr/sbin/pkg_add", "/opt/homebrew/bin/brew"
	rpm, pkgInfo := driver.Output{Stdout: "1:3006.1-2.el9\n"}, driver.Output{Stdout: "salt-api-1.0\nsalt-3006.1p0\n"}
	for _, test := range []struct {
		program, ensure string
		answers         answers
		want            string // the end of the command that meets it; empty if it is met
	}{
		{dnf, "", answers{"--query": {Code: 1, Stdout: "package salt is not installed"}}, "dnf --assumeyes install salt"},
		{dnf, "3006.1", answers{"--query": rpm}, ""},
		{dnf, "3006.10", answers{"--query": rpm}, "install salt-3006.10"},
		{dnf, "3006", answers{"--query": rpm}, "install salt-3006"},
		{dnf, "latest", answers{"--query": rpm}, ""},
		{dnf, "latest", answers{"--query": rpm, "check-update": {Code: 100}}, "upgrade salt"},
		{dnf, "absent", answers{"--query": rpm}, "rpm --erase salt"},
		{pkgAdd, "", answers{"pkg_info": {Stdout: "salt-api-1.0\n"}}, "pkg_add -I salt"},
		{pkgAdd, "3006.1", answers{"pkg_info": pkgInfo}, ""},
		{pkgAdd, "latest", answers{"pkg_info": pkgInfo}, ""},
		{pkgAdd, "absent", answers{"pkg_info": pkgInfo}, "pkg_delete -I salt"},
		{brew, "", answers{"list": {Code: 1}}, "brew install salt"},
		{brew, "latest", answers{"list": {Stdout: "salt 1.0_1\n"}, "outdated": {Code: 1, Stdout: "salt\n"}}, "brew install salt"},
		{brew, "absent", answers{"list": {Code: 1}}, ""},
	} {
		machine := &scripted{program: test.program, answers: test.answers}
		host := driver.Host{FS: fake.New().Traits().Host.FS, Lookup: machine, Runner: machine}
		pkg := packages.Package{Name: "salt", Ensure: test.ensure}
		finding, err := pkg.Check(t.Context(), host, false)
		if err != nil || finding.Met != (test.want == "") {
			t.Errorf("%s %q: got %+v and %v", test.program, test.ensure, finding, err)
		} else if !finding.Met && (pkg.Meet(t.Context(), host) != nil || !strings.HasSuffix(machine.last, test.want)) {
			t.Errorf("%s %q: ran %q, want %q", test.program, test.ensure, machine.last, test.want)
		}
	}
}

func TestNamesAndVersionsCannotBecomeOptions(t *testing.T) {
	for _, pkg := range []packages.Package{
		{}, {Name: "-y"}, {Name: "vim-"}, {Name: "a b"}, {Name: "./a.deb"}, {Name: "a*"}, {Name: "a=1"},
		{Name: "a", Ensure: "--force"}, {Name: "a", Ensure: "1 b"}, {Name: "a", Names: map[string]string{"yum": "b"}},
	} {
		if _, err := pkg.Check(t.Context(), driver.Host{}, true); !errors.Is(err, svc.ErrInvalid) {
			t.Errorf("%+v gave %v", pkg, err)
		}
	}
}
