//go:build linux

package systemd_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/godbus/dbus/v5"

	"github.com/svckit/svckit/internal/systemdtest"
	"github.com/svckit/svckit/svc"
	"github.com/svckit/svckit/svc/driver"
	"github.com/svckit/svckit/svc/svctest"
	"github.com/svckit/svckit/systemd"
)

const (
	vendorDir = "/usr/lib/systemd/system/"
	etc       = "/etc/systemd/system/"
	wantsDir  = etc + "multi-user.target.wants/"

	privateSocket = "/run/systemd/private"
	brokerSocket  = "/run/dbus/system_bus_socket"

	sleeper = "[Service]\nExecStart=/bin/sleep infinity\n"
	wanted  = "[Install]\nWantedBy=multi-user.target\n"
)

func TestMain(m *testing.M) {
	svctest.Daemon()
	if len(os.Args) > 1 && os.Args[1] == clientArg {
		client(os.Args[2], os.Args[3])
		return
	}
	os.Exit(m.Run())
}

// machine is a throwaway systemd, seen from inside.
type machine struct {
	testing.TB
	*svc.Manager
	backend *systemd.Backend
}

// inBox runs a scenario beside a systemd of its own.
func inBox(t *testing.T, scenario func(m machine), opts ...systemdtest.Option) {
	t.Helper()
	t.Parallel()
	if systemdtest.Enter(t, opts...) {
		scenario(on(t, systemd.New(systemd.Options{})))
	}
}

func on(t testing.TB, b *systemd.Backend, opts ...svc.Option) machine {
	m := svc.New(b, append([]svc.Option{svc.WithSettle(0)}, opts...)...)
	t.Cleanup(func() { _ = m.Close() })
	return machine{t, m, b}
}

// with gives the same machine through a Manager with other options.
func (m machine) with(opts ...svc.Option) machine { return on(m.TB, m.backend, opts...) }

// onBothTransports runs a scenario twice in one box, with a name to keep the runs apart.
func onBothTransports(t *testing.T, scenario func(m machine, name string)) {
	t.Helper()
	inBox(t, func(machine) {
		for name, socket := range map[string]string{"direct": privateSocket, "broker": brokerSocket} {
			t.Run(name, func(t *testing.T) {
				scenario(on(t, systemd.New(systemd.Options{}).Via(socket, socket == brokerSocket)), name)
			})
		}
	})
}

func (m machine) must(err error) {
	m.Helper()
	if err != nil {
		m.Fatal(err)
	}
}

func (m machine) write(path, content string) {
	m.Helper()
	m.must(os.MkdirAll(filepath.Dir(path), 0o755))
	m.must(os.WriteFile(path, []byte(content), 0o755))
}

func (m machine) read(path string) string {
	m.Helper()
	data, err := os.ReadFile(path)
	m.must(err)
	return string(data)
}

// install adds a unit file the way a package would.
func (m machine) install(name, content string) {
	m.Helper()
	m.write(vendorDir+name, content)
	m.must(os.Chmod(vendorDir+name, 0o644))
}

func (m machine) sh(script string) string {
	m.Helper()
	out, err := exec.Command("sh", "-ec", script).CombinedOutput()
	if err != nil {
		m.Fatalf("%s: %v: %s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

// systemctl gives what the real tool prints, whatever its exit status.
func systemctl(args ...string) string {
	out, _ := exec.Command("systemctl", args...).Output()
	return strings.TrimSpace(string(out))
}

// says checks an answer of systemctl.
func (m machine) says(want string, args ...string) {
	m.Helper()
	if got := systemctl(args...); got != want {
		m.Errorf("systemctl %s = %q, want %q", strings.Join(args, " "), got, want)
	}
}

func (m machine) ensure(specs ...svc.Spec) svc.Report {
	m.Helper()
	report, err := m.Ensure(m.Context(), specs...)
	m.must(err)
	return report
}

// changes checks the steps that a Spec takes, and that it then holds.
func (m machine) changes(spec svc.Spec, actions string) svc.Result {
	m.Helper()
	result := m.ensure(spec).Services[0]
	if got := strings.Trim(fmt.Sprint(result.Actions), "[]"); got != actions {
		m.Errorf("%s: did %q, want %q", spec.Name, got, actions)
	}
	m.holds(spec)
	return result
}

func (m machine) holds(specs ...svc.Spec) {
	m.Helper()
	report := m.ensure(specs...)
	if i := slices.IndexFunc(report.Services, svc.Result.Changed); i >= 0 {
		m.Errorf("%s: did %v, want nothing", report.Services[i].Name, report.Services[i].Actions)
	}
}

// fails checks that a Spec fails with an error of that kind, which mentions each text.
func (m machine) fails(spec svc.Spec, kind error, texts ...string) svc.Report {
	m.Helper()
	report, err := m.Ensure(m.Context(), spec)
	m.is(err, kind, texts...)
	return report
}

func (m machine) is(err, kind error, texts ...string) {
	m.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) {
		m.Fatalf("got the error %v, want %v", err, kind)
	}
	for _, text := range texts {
		if !strings.Contains(err.Error(), text) {
			m.Errorf("the error lacks %q: %v", text, err)
		}
	}
}

func unitsNamed(names ...string) []driver.Unit {
	units := make([]driver.Unit, len(names))
	for i, name := range names {
		units[i].Name, units[i].Instance, _ = strings.Cut(name, "@")
	}
	return units
}

func (m machine) inspect(names ...string) []svc.Status {
	m.Helper()
	statuses, err := m.backend.Inspect(m.Context(), unitsNamed(names...), driver.Full)
	m.must(err)
	return statuses
}

func (m machine) status(name string) svc.Status {
	m.Helper()
	return m.inspect(name)[0]
}

func (m machine) do(op driver.Op, names ...string) error {
	return errors.Join(m.backend.Do(m.Context(), op, unitsNamed(names...))...)
}

func (m machine) eventually(what string, holds func() bool) {
	m.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			m.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (m machine) awaitState(name string, state svc.State) (status svc.Status) {
	m.Helper()
	m.eventually(name+" is "+string(state), func() bool {
		status = m.status(name)
		return status.State == state
	})
	return status
}

func present(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// launched gives the arguments or the environment of a process.
func (m machine) launched(pid int, file string) []string {
	m.Helper()
	var text string
	m.eventually("the process has begun", func() bool {
		program, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", pid))
		text = m.read(fmt.Sprintf("/proc/%d/%s", pid, file))
		return text != "" && !slices.Contains([]string{"systemd", "systemd-executor"}, filepath.Base(program))
	})
	return strings.Split(strings.TrimSuffix(text, "\x00"), "\x00")
}

func numbered(count int) []string {
	ids := make([]string, count)
	for i := range ids {
		ids[i] = strconv.Itoa(i)
	}
	return ids
}

func owned(name string, argv ...string) svc.Spec {
	return svc.Spec{Name: name, Definition: svc.Definition{Exec: argv}}
}

// gated is a command line that waits until a file exists.
func gated(path string) string {
	return "/bin/sh -c 'until test -e " + path + "; do sleep 0.05; done'"
}

// background runs Ensure, and gives a function that waits for it.
func (m machine) background(ctx context.Context, specs ...svc.Spec) func() error {
	done := make(chan error, 1)
	go func() {
		_, err := m.Ensure(ctx, specs...)
		done <- err
	}()
	return func() error { return <-done }
}

// tap records the calls that pass through it to the manager.
type tap struct {
	mu    sync.Mutex
	calls map[string]int
	hooks sync.Map // by method
}

// before holds up each call of a method until hook has run.
func (t *tap) before(method string, hook func()) { t.hooks.Store(method, hook) }

// tapped gives the same machine through a tap.
func (m machine) tapped() (machine, *tap) {
	t := &tap{calls: map[string]int{}}
	listener, err := net.Listen("unix", "/run/tap")
	m.must(err)
	m.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go t.relay(client)
		}
	}()
	return on(m.TB, systemd.New(systemd.Options{}).Via("/run/tap", false)), t
}

func (t *tap) relay(client net.Conn) {
	defer func() { _ = client.Close() }()
	manager, err := net.Dial("unix", privateSocket)
	if err != nil {
		return
	}
	defer func() { _ = manager.Close() }()
	go func() { _, _ = io.Copy(client, manager) }()
	in := bufio.NewReader(client)
	for line := ""; line != "BEGIN\r\n"; _, _ = io.WriteString(manager, line) {
		if line, err = in.ReadString('\n'); err != nil {
			return
		}
	}
	for {
		var raw strings.Builder
		message, err := dbus.DecodeMessage(io.TeeReader(in, &raw))
		if err != nil {
			return
		}
		method := fmt.Sprint(message.Headers[dbus.FieldMember].Value())
		if hook, ok := t.hooks.Load(method); ok {
			hook.(func())()
		}
		t.mu.Lock()
		t.calls[method]++
		t.mu.Unlock()
		_, _ = io.WriteString(manager, raw.String())
	}
}

// take gives the count of each method since the last time.
func (t *tap) take() map[string]int {
	t.mu.Lock()
	defer t.mu.Unlock()
	calls := t.calls
	t.calls = map[string]int{}
	return calls
}

const clientArg = "svckit-client"

// client is the test binary as a program that uses the library. It acts on one
// service, and prints the outcome.
func client(mode, name string) {
	m := svc.New(systemd.New(systemd.Options{User: strings.HasPrefix(mode, "user")}), svc.WithSettle(0))
	ctx := context.Background()
	switch mode {
	case "status":
		status, err := m.Service(name).Status(ctx)
		fmt.Println(status.State, status.Enabled, status.PID, err)
	case "logs":
		for _, err := range m.Logs(ctx, name, svc.LogOptions{Lines: 1}) {
			fmt.Println("permission:", errors.Is(err, svc.ErrPermission))
		}
	case "start":
		err := errors.Join(systemd.New(systemd.Options{}).Do(ctx, driver.Start, unitsNamed(name))...)
		fmt.Println("permission:", errors.Is(err, svc.ErrPermission), err)
	case "user-install":
		_, err := m.Ensure(ctx, owned(name, "/bin/sleep", "infinity"))
		fmt.Println(err)
	case "restart":
		report, err := m.Restart(ctx, svc.Spec{Name: name})
		fmt.Println(report.Services[0].Actions, err)
	default:
		_, err := m.Ensure(ctx, svc.Spec{Name: name})
		fmt.Println("no manager:", errors.Is(err, svc.ErrNoManager), err)
	}
}

func (m machine) executable() string {
	self, err := os.Executable()
	m.must(err)
	return self
}

func (m machine) output(cmd *exec.Cmd) string {
	m.Helper()
	out, err := cmd.CombinedOutput()
	if err != nil {
		m.Fatalf("%v: %v: %s", cmd.Args, err, out)
	}
	return strings.TrimSpace(string(out))
}

// hold locks a file until the function that it gives is called.
func (m machine) hold(path string) (release func()) {
	file, err := os.Create(path)
	m.must(err)
	m.must(syscall.Flock(int(file.Fd()), syscall.LOCK_EX))
	return func() { m.must(file.Close()) }
}
