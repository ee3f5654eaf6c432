package registry

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/record"
)

// AddVIP makes a VIP that every node takes up. One from a pool gets its address
// in the same transaction, or is not made at all.
func (r *Registry) AddVIP(ctx context.Context, req api.AddVIPRequest) (api.AddedVIP, error) {
	name, err := config.ParseName(req.Name)
	if err != nil {
		return api.AddedVIP{}, err
	}
	toml := fragment(req)
	added := api.AddedVIP{Name: name}
	err = r.transact(ctx, func(v *view, doubt bool) (c change, err error) {
		cfg := r.configWith(v)
		if existing, ok := v.vips[name]; (doubt || req.IfMissing) && existing.TOML == toml && cfg.VIPs[name] != nil {
			added.Addresses, added.Changed = addressesOf(cfg.VIPs[name], v.bindings[name]), doubt
			return c, nil
		} else if ok && req.IfMissing {
			return c, fmt.Errorf("there is a VIP called %s already, with other settings; remove it first", name)
		} else if ok || v.unreadable[record.VIPPrefix+name] != "" {
			return c, fmt.Errorf("there is a VIP called %s already", name)
		}
		vip, err := cfg.ParseVIP(name, toml)
		if err != nil {
			return c, err
		}
		// Nodes read each run-time VIP against their file alone.
		if i := slices.IndexFunc(vip.Avoid, func(other string) bool { return !r.inFile(other) }); i >= 0 {
			return c, fmt.Errorf("%s was added at run time, and a VIP can avoid only VIPs in the file", vip.Avoid[i])
		}
		if err := v.checkUnbound(vip); err != nil {
			return c, err
		}
		c.ops = []clientv3.Op{clientv3.OpPut(r.key(record.VIPPrefix, name), string(record.Encode(record.VIP{TOML: toml})))}
		var b record.Binding
		if vip.Pool != "" {
			grants, _ := v.allot(cfg.WithVIPs(vip), []*config.VIP{vip})
			if len(grants) == 0 {
				return c, poolFull(cfg.Pools[vip.Pool])
			}
			b = grants[0].binding()
			r.addGrant(&c, v, grants[0])
		}
		added.Addresses, added.Changed = addressesOf(vip, b), true
		return c, nil
	})
	if err != nil {
		return api.AddedVIP{}, err
	}
	if added.Changed {
		r.log.Info("added a VIP", "vip", name, "addresses", []netip.Addr(added.Addresses))
	}
	return added, nil
}

func (r *Registry) addGrant(c *change, v *view, g grant) {
	c.compares = append(c.compares, clientv3.Compare(clientv3.ModRevision(r.key(record.ClaimPrefix, g.addr.String())), "<", v.revision+1))
	c.ops = append(c.ops, r.putBinding(g.vip, g.binding()))
}

// checkUnbound refuses a new VIP whose name or address a binding has.
func (v *view) checkUnbound(vip *config.VIP) error {
	if v.bindings[vip.Name].Revision != 0 || v.unreadable[record.BindingPrefix+vip.Name] != "" {
		return fmt.Errorf("a VIP called %s has addresses already, through another node's file or an earlier one", vip.Name)
	}
	wanted := map[netip.Addr]bool{}
	for _, a := range vip.Addresses {
		wanted[a.Prefix.Addr()] = true
	}
	for other, b := range v.bindings {
		for _, p := range b.Addresses {
			if wanted[p.Addr()] {
				return fmt.Errorf("%s is already in vip.%s", p.Addr(), other)
			}
		}
	}
	return nil
}

func addressesOf(vip *config.VIP, b record.Binding) (addresses []netip.Addr) {
	for _, a := range vip.Addresses {
		addresses = append(addresses, a.Prefix.Addr())
	}
	for _, p := range b.Addresses {
		addresses = append(addresses, p.Addr())
	}
	return addresses
}

// RemoveVIP removes a VIP that was added at run time. Its pool address is free
// once its holder has let go.
func (r *Registry) RemoveVIP(ctx context.Context, req api.VIPRequest) error {
	name, err := config.ParseName(req.VIP)
	if err != nil {
		return err
	}
	err = r.transact(ctx, func(v *view, doubt bool) (c change, err error) {
		_, added := v.vips[name]
		inFile := r.inFile(name)
		switch {
		case added || v.unreadable[record.VIPPrefix+name] != "":
			c.ops = append(c.ops, clientv3.OpDelete(r.key(record.VIPPrefix, name)))
			if !inFile { // or the binding is that of the file's VIP of the same name
				c.ops = append(c.ops, clientv3.OpDelete(r.key(record.BindingPrefix, name)))
			}
		case doubt:
		case inFile:
			err = fmt.Errorf("%s is in the file: remove it there, and run vipctl reload", name)
		case req.IfExists:
			err = api.ErrUnchanged
		default:
			err = fmt.Errorf("no VIP called %s was added at run time", name)
		}
		return c, err
	})
	if err == nil {
		r.log.Info("removed a VIP", "vip", name)
	}
	return err
}

// fragment writes a request as the keys of a [vip.NAME] table.
func fragment(req api.AddVIPRequest) string {
	var b strings.Builder
	put := func(given bool, key string, value any) {
		if given {
			fmt.Fprintf(&b, "%s = %v\n", key, value)
		}
	}
	text := func(key, value string) { put(value != "", key, config.Quote(value)) }
	list := func(key string, values []string) { put(len(values) > 0, key, config.QuoteList(values)) }
	prefixes := func(key string, values []netip.Prefix) {
		var texts []string
		for _, p := range values {
			texts = append(texts, p.String())
		}
		list(key, texts)
	}

	prefixes("addresses", req.Addresses)
	text("pool", req.Pool)
	text("interface", req.Interface)
	put(req.Announce != nil, "announce", config.QuoteList(req.Announce))
	put(req.Anycast, "anycast", true)
	list("bgp.communities", req.Communities)
	put(req.LocalPref != 0, "bgp.local_pref", req.LocalPref)
	put(req.Prepend != 0, "bgp.prepend", req.Prepend)
	list("nodes", req.Nodes)
	list("prefer", req.Prefer)
	if req.PreemptAfter != nil {
		text("preempt_after", time.Duration(*req.PreemptAfter).String())
	}
	list("avoid", req.Avoid)
	list("require", req.Require)
	list("want", req.Want)
	text("on_conflict", req.OnConflict)
	text("without_quorum", req.WithoutQuorum)
	prefixes("snat_sources", req.SNATSources)
	return b.String()
}

func (r *Registry) inFile(name string) bool { return r.configWith(newView()).VIPs[name] != nil }
