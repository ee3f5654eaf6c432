package netif

import "net/netip"

// Owner returns the link that has addr as one of the host's own addresses, or "".
func (l *Links) Owner(addr netip.Addr) string {
	h := l.host.Load()
	if links := h.ownAt[addr.WithZone("")]; len(links) > 0 {
		return h.byIndex[links[0]].name
	}
	return ""
}
