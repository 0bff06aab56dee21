package launchd

import (
	"context"
	"fmt"
	"strings"

	"github.com/svckit/svckit/svc/driver"
)

// view is launchd at one moment. It asks about a domain once, when first needed.
// It is not safe for concurrent use.
type view struct {
	*Backend
	tables map[domain]*table
}

// table is what one domain holds.
type table struct {
	err       error
	exists    bool
	rows      map[string]row
	overrides map[string]bool // true is disabled; nil until known
}

func (b *Backend) look() *view { return &view{b, map[domain]*table{}} }

func (v *view) table(ctx context.Context, d domain) *table {
	t := v.tables[d]
	if t == nil {
		t = &table{}
		t.err = v.fill(ctx, d, t)
		v.tables[d] = t
	}
	return t
}

// fill uses "print DOMAIN", which gives jobs and overrides in one call, in any
// domain and without root.
func (v *view) fill(ctx context.Context, d domain, t *table) error {
	out, err := v.run(ctx, commandLimit, "launchctl", "print", string(d))
	switch {
	case err != nil:
		return err
	case d != systemDomain && (out.Code == codeNoDomain || out.Code == codeWrongDomain):
		return nil
	}
	t.exists = true
	if overrides, ok := parseOverrides(out.Stdout); ok {
		t.overrides = overrides
	}
	rows, ok := parseDomain(out.Stdout)
	switch {
	case ok && out.Code == 0:
		t.rows = rows
	case d == systemDomain && v.caller.UID == 0:
		t.rows, err = v.list(ctx)
	case out.Code != 0:
		err = driver.Errorf(driver.ErrNoManager, "%w", v.refusal("print", out))
	default:
		err = unknownFormat("print " + string(d))
	}
	return err
}

// list is the one query whose format Apple promises to keep. It takes no domain,
// and shows root the system's.
func (v *view) list(ctx context.Context) (map[string]row, error) {
	out, err := v.run(ctx, commandLimit, "launchctl", "list")
	switch {
	case err != nil:
		return nil, err
	case out.Code != 0:
		return nil, driver.Errorf(driver.ErrNoManager, "%w", v.refusal("list", out))
	case !strings.HasPrefix(out.Stdout, "PID"):
		return nil, unknownFormat("list")
	}
	return parseList(out.Stdout), nil
}

func unknownFormat(command string) error {
	return fmt.Errorf("this version of svckit cannot read the output of launchctl %s", command)
}

// locate gives the domain in which a job is loaded or, if it is not, the one
// that it would be loaded in.
func (v *view) locate(ctx context.Context, j job) (t target, r row, loaded bool, err error) {
	t.label = j.label
	fits := false
	for _, d := range v.domains() {
		// Its plist may have allowed another session when the job was loaded, so
		// every domain is asked.
		table := v.table(ctx, d)
		if table.err != nil {
			return t, row{}, false, table.err
		}
		if r, loaded = table.rows[j.label]; loaded {
			return target{d, j.label}, r, true, nil
		}
		if table.exists && (t.domain == "" || !fits && j.loadsIn(d)) {
			t.domain, fits = d, j.loadsIn(d)
		}
	}
	if t.domain == "" {
		err = driver.Errorf(driver.ErrNoManager, "launchd has no session for user %d; log in as that user", v.caller.UID)
	}
	return t, row{}, false, err
}

// disabled reports whether launchd would refuse to load a job. An override
// outranks the plist, and outlives it.
func (v *view) disabled(ctx context.Context, d domain, j job) (bool, error) {
	t := v.table(ctx, d)
	if t.err == nil && t.overrides == nil {
		t.overrides, t.err = v.overrides(ctx, d)
	}
	if disabled, overridden := t.overrides[j.label]; overridden {
		return disabled, t.err
	}
	return j.keys.True("Disabled"), t.err
}

func (v *view) overrides(ctx context.Context, d domain) (map[string]bool, error) {
	out, err := v.run(ctx, commandLimit, "launchctl", "print-disabled", string(d))
	if err != nil {
		return nil, err
	}
	if out.Code != 0 {
		return nil, v.refusal("print-disabled", out)
	}
	overrides, ok := parseOverrides(out.Stdout)
	if !ok {
		return nil, unknownFormat("print-disabled")
	}
	return overrides, nil
}
