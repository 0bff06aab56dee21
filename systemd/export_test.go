package systemd

// Via makes a backend reach its manager through another socket.
func (b *Backend) Via(socket string, broker bool) *Backend {
	b.bus = newBus(endpoint{socket: socket, broker: broker})
	return b
}
