package ctl

import (
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/ctl/show"
)

func (c *cli) vip() *cobra.Command {
	var flags vipFlags
	add := c.takes(&cobra.Command{
		Use:   "add NAME",
		Short: "Add a VIP, on every node",
		Long: `Add a VIP with the given addresses, or with a free one from a pool. It is kept
in etcd and taken up by every node. The flags mean what the keys of [vip] do.

Hooks and announce = "exec" are for the file only: vipd never runs a command
that came from etcd.`,
		Example: "  vipctl vip add shop --pool public\n  vipctl vip add api --address 192.0.2.102 --prefer lb2 --require haproxy",
		RunE: func(cmd *cobra.Command, args []string) error {
			req, err := flags.request(name(args[0]), cmd.Flags().Changed)
			if err != nil {
				return err
			}
			return run(cmd, c, api.OpAddVIP, req, (*show.Page).AddedVIP)
		},
	})
	flags.addTo(add)
	var ifExists bool
	remove := c.takes(&cobra.Command{
		Use:   "remove NAME",
		Short: "Remove a VIP that was added at run time",
		RunE: func(cmd *cobra.Command, args []string) error {
			vip := name(args[0])
			return run(cmd, c, api.OpRemoveVIP, api.VIPRequest{VIP: vip, IfExists: ifExists}, say("%s is removed.", vip))
		},
	}, vipNames)
	remove.Flags().BoolVar(&ifExists, "if-exists", false, "succeed if there is no such VIP")
	return group("vip", "Add or remove VIPs at run time", add, remove)
}

// vipFlags are the options of vip add, as they were typed.
type vipFlags struct {
	req          api.AddVIPRequest
	addresses    []string
	snatSources  []string
	preemptAfter time.Duration
}

func (v *vipFlags) addTo(cmd *cobra.Command) {
	f := cmd.Flags()
	f.SortFlags = false
	f.StringSliceVar(&v.addresses, "address", nil, "an `IP`, with or without a length; may be repeated")
	f.StringVar(&v.req.Pool, "pool", "", "take a free address from this `pool`")
	f.BoolVar(&v.req.IfMissing, "if-missing", false, "succeed if just this VIP has been added already")
	f.StringVar(&v.req.Interface, "interface", "", "the `link` to put it on (default the one whose subnet has it)")
	f.StringSliceVar(&v.req.Announce, "announce", nil, "`methods`: arp, bgp, route, upnp, or none (default arp)")
	f.BoolVar(&v.req.Anycast, "anycast", false, "every fit node announces it, with no election")
	f.StringSliceVar(&v.req.Communities, "community", nil, "a BGP `community`, such as 65000:100; may be repeated")
	f.Uint32Var(&v.req.LocalPref, "local-pref", 0, "BGP local preference")
	f.IntVar(&v.req.Prepend, "prepend", 0, "times to repeat our ASN in the BGP path")
	f.StringSliceVar(&v.req.Nodes, "nodes", nil, "the `nodes` that may hold it (default all)")
	f.StringSliceVar(&v.req.Prefer, "prefer", nil, "`nodes` in order of choice")
	f.DurationVar(&v.preemptAfter, "preempt-after", 0, "go back to a preferred node fit for this long (default never)")
	f.StringSliceVar(&v.req.Avoid, "avoid", nil, "stay off the holders of these `VIPs`")
	f.StringSliceVar(&v.req.Require, "require", nil, "`checks` that a node must pass to hold it")
	f.StringSliceVar(&v.req.Want, "want", nil, "`checks` that rank the nodes, the weightiest first")
	f.StringVar(&v.req.OnConflict, "on-conflict", "", "when another host answers for an address: wait, take or yield (default wait)")
	f.StringVar(&v.req.WithoutQuorum, "without-quorum", "", "release, or keep at the risk of two holders (default release)")
	f.StringSliceVar(&v.snatSources, "snat-sources", nil, "`networks` whose traffic leaves the holder from the VIP")
}

// request checks the flags' form. The daemon judges their meaning, as it does the file's.
func (v *vipFlags) request(vip string, given func(flag string) bool) (api.AddVIPRequest, error) {
	req := v.req
	req.Name, req.Pool, req.OnConflict, req.WithoutQuorum = vip, name(req.Pool), name(req.OnConflict), name(req.WithoutQuorum)
	for _, names := range [][]string{req.Announce, req.Nodes, req.Prefer, req.Avoid, req.Require, req.Want} {
		copy(names, each(names, name))
	}
	if given("preempt-after") {
		req.PreemptAfter = new(api.Duration(v.preemptAfter))
	}
	if slices.Equal(req.Announce, []string{"none"}) {
		req.Announce = []string{}
	}
	if (len(v.addresses) == 0) == (req.Pool == "") {
		return req, errors.New("give either --address or --pool")
	}
	if slices.Contains(req.Announce, "exec") {
		return req, errors.New("--announce exec is for the file only: vipd never runs a command that came from etcd")
	}
	var addressErr, snatErr error
	req.Addresses, addressErr = parsePrefixes("address", v.addresses)
	req.SNATSources, snatErr = parsePrefixes("snat-sources", v.snatSources)
	return req, errors.Join(addressErr, snatErr)
}

func (c *cli) pool() *cobra.Command {
	return group("pool", "Show address pools", c.takes(&cobra.Command{
		Use:   "list",
		Short: "List the pools and their addresses in use",
		RunE: func(cmd *cobra.Command, _ []string) error {
			return run(cmd, c, api.OpPools, api.None{}, (*show.Page).Pools)
		},
	}))
}
