package systemd

import (
	"net"

	"github.com/godbus/dbus/v5"
)

// openBus uses the transport that reuses its decoder, and so makes half of
// the garbage of the portable one.
func openBus(socket *net.UnixConn, opts ...dbus.ConnOption) (*dbus.Conn, error) {
	return dbus.DialUnix(socket, opts...)
}
