//go:build !linux

package systemd

import (
	"net"

	"github.com/godbus/dbus/v5"
)

func openBus(socket *net.UnixConn, opts ...dbus.ConnOption) (*dbus.Conn, error) {
	return dbus.NewConn(socket, opts...)
}
