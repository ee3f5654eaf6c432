package service

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/vipd-project/vipd/internal/diag"
)

func (v view) index(service string) (int, bool) {
	return slices.BinarySearchFunc(v.lists, service, func(l serverList, name string) int {
		return cmp.Compare(l.config.Name, name)
	})
}

// Unfit says what, if anything, keeps this node from holding a VIP: a service
// of the VIP that it cannot balance, or one in `require` that is down. While a
// service's first checks run, a node does not take the VIP, but does keep it.
func (f *Farm) Unfit(name string) (diag.Reason, bool) {
	f.mu.Lock()
	vip, balanced := f.input.VIPs[name], f.byVIP[name]
	f.mu.Unlock()
	if vip.Config == nil {
		return diag.Reason{}, false
	}
	return f.view.Get().unfit(vip, balanced, f.balancer.Status().Services)
}

func (v view) unfit(vip VIP, balanced []string, applied map[string]error) (diag.Reason, bool) {
	starting := ""
	for _, name := range balanced {
		err, tried := applied[name]
		if err != nil {
			return diag.Reason{Code: diag.IPVSUnavailable, Text: fmt.Sprintf("cannot balance service %s: %v", name, err)}, true
		}
		i, known := v.index(name)
		if !known || !tried && v.lists[i].inKernel() && len(v.lists[i].addresses) > 0 ||
			v.services[i].Checking && v.services[i].Usable == 0 {
			starting = name
		}
	}
	for _, name := range vip.Config.RequireServices {
		switch i, known := v.index(name); {
		case known && v.services[i].Up():
		case !known || v.services[i].Checking:
			starting = name
		default:
			return diag.Reason{Code: diag.ServiceDown, Text: v.services[i].shortfall()}, true
		}
	}
	if starting == "" || vip.Held {
		return diag.Reason{}, false
	}
	return diag.Reason{Code: diag.ServiceStarting, Text: fmt.Sprintf("service %s is still checking its servers", starting)}, true
}

func (s Service) shortfall() string {
	return fmt.Sprintf("service %s has %d of %d servers usable and needs %d",
		s.Config.Name, s.Usable, len(s.Servers), s.Config.MinHealthy)
}

// Ready reports whether a VIP that Set has called Held may be announced: the
// kernel has been given its services as a holder needs them, or it has none.
func (f *Farm) Ready(vip string) bool {
	f.mu.Lock()
	none := len(f.byVIP[vip]) == 0
	from, held := f.view.Get().heldFrom[vip]
	f.mu.Unlock()
	return none || held && f.balancer.Status().Applied >= from
}
