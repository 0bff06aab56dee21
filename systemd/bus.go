package systemd

import (
	"context"
	"errors"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/godbus/dbus/v5"

	"github.com/svckit/svckit/svc/driver"
)

const (
	busName          = "org.freedesktop.systemd1"
	managerInterface = busName + ".Manager"
	managerPath      = "/org/freedesktop/systemd1"

	// maxCalls stays below the broker's limit of 128 unanswered calls.
	maxCalls = 64

	// maxBrokerJobs stays below the 512 match rules that the broker grants
	// systemd. Each unfinished job takes one, and one too many throws it off the bus.
	maxBrokerJobs = 384

	// writeTimeout ends a connection whose other end has stopped reading.
	writeTimeout = 2 * time.Second
)

// Names of D-Bus errors.
const (
	dbusError        = "org.freedesktop.DBus.Error."
	errFileNotFound  = dbusError + "FileNotFound"
	errNoSuchUnit    = busName + ".NoSuchUnit"
	errNoSuchJob     = busName + ".NoSuchJob"
	errUnitMasked    = busName + ".UnitMasked"
	errNotApplicable = busName + ".JobTypeNotApplicable"
)

var errClosed = errors.New("the systemd backend is closed")

func isBusError(err error, names ...string) bool {
	failure, ok := errors.AsType[dbus.Error](err)
	return ok && slices.Contains(names, failure.Name)
}

// endpoint is a socket that leads to a manager.
type endpoint struct {
	socket string
	broker bool
	advice string // for when nothing answers there
}

func (e endpoint) unreachable(cause error) error {
	if errors.Is(cause, os.ErrPermission) {
		return driver.Errorf(driver.ErrPermission, "cannot reach systemd: %w", cause)
	}
	return driver.Errorf(driver.ErrNoManager, "cannot reach systemd: %w; %s", cause, e.advice)
}

// signalFunc is called on a connection's reader, so signals keep their order
// among themselves and with replies. It must not block.
type signalFunc func(*dbus.Signal)

func (f signalFunc) DeliverSignal(_, _ string, signal *dbus.Signal) { f(signal) }

// dial connects. The broker passes on the signals that match one of the rules;
// the manager's own socket sends them all.
func (e endpoint) dial(ctx context.Context, onSignal signalFunc, rules ...string) (*dbus.Conn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "unix", e.socket)
	if err != nil {
		return nil, err
	}
	// No context can interrupt a write.
	boundWrite := func(*dbus.Message) { _ = socket.SetWriteDeadline(time.Now().Add(writeTimeout)) }
	conn, err := openBus(socket.(*net.UnixConn), dbus.WithSignalHandler(onSignal), dbus.WithOutgoingInterceptor(boundWrite))
	if err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	stop := context.AfterFunc(ctx, func() { _ = socket.Close() })
	err = e.greet(conn, rules)
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

func (e endpoint) greet(conn *dbus.Conn, rules []string) error {
	if err := conn.Auth([]dbus.Auth{dbus.AuthExternal(strconv.Itoa(os.Geteuid()))}); err != nil {
		return err
	}
	if !e.broker {
		// systemd reads the end of the handshake in a block of 256 bytes, and does
		// not notice a message that came whole within it. A longer one wakes it.
		padded := dbus.ObjectPath("/" + strings.Repeat("x", 1024))
		return conn.Object(busName, padded).Go("org.freedesktop.DBus.Peer.Ping", dbus.FlagNoReplyExpected, nil).Err
	}
	err := conn.Hello()
	for _, rule := range rules {
		if err == nil {
			err = conn.BusObject().Call("org.freedesktop.DBus.AddMatch", 0, "type='signal',"+rule).Err
		}
	}
	return err
}

// slots is a semaphore.
type slots chan struct{}

func (s slots) take(ctx context.Context) error {
	select {
	case s <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s slots) release() { <-s }

// bus is the connection that a backend's calls share.
type bus struct {
	endpoint
	calls, jobs, dialing slots

	lifetime context.Context // ends with close
	end      context.CancelFunc

	mu   sync.Mutex
	conn *dbus.Conn // nil until the first has been made
	logs []*jobLog
}

func newBus(e endpoint) *bus {
	b := &bus{endpoint: e, calls: make(slots, maxCalls), jobs: make(slots, maxBrokerJobs), dialing: make(slots, 1)}
	b.lifetime, b.end = context.WithCancel(context.Background())
	return b
}

func (b *bus) current() *dbus.Conn {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.conn
}

// connect gives the connection, and makes a new one if the last has ended.
func (b *bus) connect(ctx context.Context) (*dbus.Conn, error) {
	if conn := b.current(); conn != nil && conn.Connected() {
		return conn, nil
	}
	if err := b.dialing.take(ctx); err != nil {
		return nil, err
	}
	defer b.dialing.release()
	if b.lifetime.Err() != nil {
		return nil, errClosed
	}
	if conn := b.current(); conn != nil && conn.Connected() {
		return conn, nil
	}
	ctx, cancel := b.whileOpen(ctx)
	defer cancel()
	conn, err := b.dial(ctx, b.recordJob, "sender='"+busName+"',member='JobRemoved'")
	if err != nil {
		return nil, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.lifetime.Err() != nil {
		return nil, errors.Join(errClosed, conn.Close())
	}
	b.conn = conn
	return conn, nil
}

// whileOpen gives a context that also ends when the backend is closed.
func (b *bus) whileOpen(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(b.lifetime, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

func (b *bus) close() {
	b.end()
	if conn := b.current(); conn != nil {
		_ = conn.Close()
	}
}

// send makes one attempt at a call.
func (b *bus) send(ctx context.Context, object dbus.ObjectPath, method string, args []any) ([]any, error) {
	if err := b.calls.take(ctx); err != nil {
		return nil, err
	}
	defer b.calls.release()
	conn, err := b.connect(ctx)
	if err != nil {
		return nil, err
	}
	call := conn.Object(busName, object).CallWithContext(ctx, method, dbus.FlagNoAutoStart, args...)
	if errors.Is(call.Err, os.ErrDeadlineExceeded) {
		_ = conn.Close() // half a message may have gone out
	}
	return call.Body, call.Err
}
