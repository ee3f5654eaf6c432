package config

import (
	"net/netip"
	"strconv"
)

// Hook is one of a VIP's or a service's commands. Its value is the key in the file.
type Hook string

// The hooks.
const (
	BeforeAnnounce Hook = "before_announce"
	OnAcquire      Hook = "on_acquire"
	OnRelease      Hook = "on_release"
	OnStandby      Hook = "on_standby"
	OnFault        Hook = "on_fault"
	OnStop         Hook = "on_stop"
	OnServerUp     Hook = "on_server_up"
	OnServerDown   Hook = "on_server_down"
)

// Hooks lists a VIP's.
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

// Hook returns the service's command for OnServerUp or OnServerDown, which is empty if it has none.
func (s *Service) Hook(h Hook) Command {
	if h == OnServerUp {
		return s.OnServerUp
	}
	return s.OnServerDown
}

// ServerEnv returns the variables that name a real server to a check or a hook.
func ServerEnv(server netip.AddrPort) []string {
	return []string{
		"VIPD_SERVER=" + server.String(),
		"VIPD_SERVER_HOST=" + server.Addr().String(),
		"VIPD_SERVER_PORT=" + strconv.Itoa(int(server.Port())),
	}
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
