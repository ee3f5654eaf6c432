// Package paths has the places that vipd and vipctl must agree on.
package paths

// DefaultSocket is where the control socket is unless control_socket says otherwise.
const DefaultSocket = "/run/vipd/vipd.sock"

// SocketLink leads to the control socket of the packaged unit's daemon, if that is elsewhere.
const SocketLink = "/run/vipd/control"
