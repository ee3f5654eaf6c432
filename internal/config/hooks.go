package config

// Hook is one of a VIP's commands. Its value is the key in the file.
type Hook string

// The hooks.
const (
	BeforeAnnounce Hook = "before_announce"
	OnAcquire      Hook = "on_acquire"
	OnRelease      Hook = "on_release"
	OnStandby      Hook = "on_standby"
	OnFault        Hook = "on_fault"
	OnStop         Hook = "on_stop"
)

// Hooks lists them all.
var Hooks = []Hook{BeforeAnnounce, OnAcquire, OnRelease, OnStandby, OnFault, OnStop}

// Hook returns the VIP's command for a hook, which is empty if it has none.
func (vip *VIP) Hook(h Hook) Command {
	switch h {
	case BeforeAnnounce:
		return vip.BeforeAnnounce
	case OnAcquire:
		return vip.OnAcquire
	case OnRelease:
		return vip.OnRelease
	case OnStandby:
		return vip.OnStandby
	case OnFault:
		return vip.OnFault
	case OnStop:
		return vip.OnStop
	}
	return nil
}

// finishHooksOnly completes a VIP that has hooks and no source of addresses.
func finishHooksOnly(v *value, vip *VIP) {
	const why = "needs an address, and the VIP has only hooks; give it addresses, or leave the key out"
	v.forbid(why, "interface", "label", "virtual_mac", "bgp", "exec", "on_conflict", "accept", "snat_sources", "linger", "referee")
	if len(vip.Announce) > 0 {
		v.forbid(why, "announce")
	}
	if vip.Anycast {
		v.forbid(why, "anycast")
	}
	vip.HooksOnly, vip.Announce = true, nil
	checkPlacement(v, vip)
}
