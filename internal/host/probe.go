package host

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/svckit/svckit/internal/shell"
	"github.com/svckit/svckit/svc/driver"
)

// Prober runs probes and checks on this machine.
type Prober struct{}

// Ready implements [driver.Prober].
func (p Prober) Ready(ctx context.Context, unit driver.Unit, probe driver.Probe) error {
	switch {
	case probe.TCP != "":
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", probe.TCP)
		if err != nil {
			return err
		}
		return conn.Close()
	case probe.HTTP != "":
		return get(ctx, probe.HTTP)
	}
	return p.Check(ctx, unit, probe.Exec)
}

// get asks the service itself: through no proxy, and following no redirect.
func get(ctx context.Context, address string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	client := http.Client{
		Transport:     &http.Transport{DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	response, err := client.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return failure.Err // the URL may hold a token
	} else if err != nil {
		return err
	}
	_ = response.Body.Close()
	if response.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("%s answered %s", request.URL.Host, response.Status)
	}
	return nil
}

// Check implements [driver.Prober]. The command runs as the service does, so a
// program that the service's user can replace never runs as root.
func (Prober) Check(ctx context.Context, unit driver.Unit, command []string) error {
	def := unit.Expanded()
	var runner Runner
	if os.Geteuid() == 0 {
		var err error
		if runner.Account, err = FindAccount(def.User, def.Group); err != nil {
			return err
		}
	}
	if runner.Account != nil {
		runner.Env = []string{"HOME=" + runner.Account.Home, "USER=" + runner.Account.Name}
	} else {
		runner.Env = os.Environ()
	}
	for name, value := range def.Env {
		runner.Env = append(runner.Env, name+"="+value)
	}
	// The manager may read a richer syntax, or make the file later: what cannot be
	// read here is left for the start to judge.
	if content, err := os.ReadFile(def.EnvFile); err == nil {
		secrets, _ := shell.ParseEnv(def.EnvFile, content)
		runner.Env = append(runner.Env, secrets...)
	}
	cmd, err := runner.Command(ctx, command...)
	if err != nil {
		return err
	}
	if info, err := os.Stat(def.Dir); err == nil && info.IsDir() {
		cmd.Dir = def.Dir
	}
	var output tail
	cmd.Stdout, cmd.Stderr = &output, &output
	cmd.Cancel = func() error { return killSession(cmd) }
	code, err := wait(ctx, cmd)
	if err != nil || code == 0 {
		return err
	}
	if text := strings.TrimSpace(string(output)); text != "" {
		return fmt.Errorf("%s: exit status %d: %s", command[0], code, text)
	}
	return fmt.Errorf("%s: exit status %d", command[0], code)
}

// tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	const keep = 2048
	*t = append(*t, p...)
	*t = (*t)[max(0, len(*t)-keep):]
	return len(p), nil
}
