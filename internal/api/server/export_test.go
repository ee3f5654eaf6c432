package server

import "net"

var (
	BindForOwner = bindForOwner
	HTTPHandler  = httpHandler
)

// Addr returns the address that is bound.
func (l *Listener) Addr() net.Addr { return l.socket.Addr() }
