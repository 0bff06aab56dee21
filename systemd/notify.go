package systemd

import (
	"context"
	"strings"
	"time"

	"github.com/godbus/dbus/v5"

	"github.com/svckit/svckit/internal/host"
	"github.com/svckit/svckit/svc/driver"
)

const unitPathPrefix = managerPath + "/unit/"

// unitPath gives the D-Bus object of a unit.
func unitPath(id string) dbus.ObjectPath {
	return dbus.ObjectPath(unitPathPrefix + strings.ReplaceAll(hexEscape(id, ""), `\x`, "_"))
}

// Notify implements [driver.Notifier]. It listens on a connection of its own,
// and makes a new one for as long as it takes when that ends.
func (b *Backend) Notify(ctx context.Context, changed func(id string)) error {
	if live, err := b.live(); err != nil {
		return err
	} else if !live {
		return driver.Errorf(driver.ErrNoManager, "systemd is not running here, so there is nothing to watch")
	}
	if _, err := newManager(b.bus, 0).call(ctx, "ListJobs"); err != nil && ctx.Err() == nil {
		return err
	}
	listening, cancel := b.bus.whileOpen(ctx)
	defer cancel()
	const minPause, maxPause = 10 * time.Millisecond, time.Second
	for pause := minPause; listening.Err() == nil; pause = min(2*pause, maxPause) {
		if b.bus.listen(listening, changed) {
			pause = minPause
		}
		_ = host.Clock{}.Sleep(listening, pause)
	}
	if ctx.Err() == nil {
		return errClosed
	}
	return nil
}

// listen passes on signals until the connection ends, and reports whether it had one.
func (e endpoint) listen(ctx context.Context, changed func(id string)) bool {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	// The signals come through this goroutine, so none follows Notify's return.
	ids := make(chan string)
	onSignal := func(signal *dbus.Signal) {
		if signal.Name == "org.freedesktop.DBus.NameOwnerChanged" {
			hangUp() // systemd has left the bus, and may come back without our subscription
		} else if id, ok := changedUnit(signal); ok {
			select {
			case ids <- id:
			case <-ctx.Done():
			}
		}
	}
	conn, err := e.dial(ctx, onSignal,
		"sender='"+busName+"',member='PropertiesChanged',arg0='"+busName+".Unit'",
		"sender='"+busName+"',member='Reloading'",
		"sender='org.freedesktop.DBus',member='NameOwnerChanged',arg0='"+busName+"'")
	if err != nil {
		return false
	}
	defer func() { _ = conn.Close() }()
	subscribing := conn.Object(busName, managerPath).GoWithContext(ctx, managerInterface+".Subscribe", dbus.FlagNoAutoStart, nil)
	for subscribed := false; ; {
		select {
		case call := <-subscribing.Done:
			if subscribed = call.Err == nil; !subscribed {
				return false
			}
			changed("")
		case id := <-ids:
			if subscribed {
				changed(id)
			}
		case <-conn.Context().Done():
			return subscribed
		case <-ctx.Done():
			return subscribed
		}
	}
}

// changedUnit gives the unit that a signal is about, or "" for all of them. The
// loading and unloading of units is no change: looking at one can cause both.
func changedUnit(signal *dbus.Signal) (id string, ok bool) {
	if len(signal.Body) == 0 {
		return "", false
	}
	if signal.Name == managerInterface+".Reloading" {
		return "", signal.Body[0] == false
	}
	label, ok := strings.CutPrefix(string(signal.Path), unitPathPrefix)
	if !ok || signal.Name != "org.freedesktop.DBus.Properties.PropertiesChanged" || signal.Body[0] != busName+".Unit" {
		return "", false
	}
	return hexUnescape(label, "_"), true
}
