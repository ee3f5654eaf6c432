package config

// Method is a way of announcing a VIP.
type Method string

// The ways of announcing.
const (
	AnnounceARP   Method = "arp"
	AnnounceBGP   Method = "bgp"
	AnnounceRoute Method = "route"
	AnnounceExec  Method = "exec"
	AnnounceUPnP  Method = "upnp"
)

// Methods lists them all.
var Methods = []Method{AnnounceARP, AnnounceBGP, AnnounceRoute, AnnounceExec, AnnounceUPnP}

// OnLink reports that neighbours find the VIP on its link, each address by itself.
func (m Method) OnLink() bool { return m == AnnounceARP }

// Routed reports that routers bring the VIP's traffic, so that it needs no link and can be anycast.
func (m Method) Routed() bool { return m == AnnounceBGP || m == AnnounceRoute }
