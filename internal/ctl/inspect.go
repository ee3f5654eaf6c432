package ctl

import (
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/ctl/show"
)

func (c *cli) status() *cobra.Command {
	var watch bool
	cmd := c.takes(&cobra.Command{
		Use:   "status",
		Short: "Show the whole cluster",
		Long: `Show the VIPs, nodes, services, checks, BGP peers and warnings. While etcd is
down, status shows what this node last knew and says how old that is.

It exits 0 if every VIP is served, and 1 if not.`,
		Example: "  vipctl status --json | jq -r '.vips[] | .name + \" \" + .holder'",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if watch {
				return c.watch(cmd.Context(), cmd.OutOrStdout(), cmd.ErrOrStderr())
			}
			s, err := c.fetchStatus(cmd.Context())
			if err != nil {
				return err
			}
			err = c.print(cmd, s, func(p *show.Page) { p.Status(s) })
			if err == nil && slices.ContainsFunc(s.VIPs, func(v api.VIP) bool { return !v.Served }) {
				return errShown
			}
			return err
		},
	})
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "keep it up to date until interrupted")
	return cmd
}

func (c *cli) why() *cobra.Command {
	return c.takes(&cobra.Command{
		Use:     "why VIP",
		Short:   "Say why the holder holds, and what keeps each other node from it",
		Example: "  vipctl why web\n  vipctl why 192.0.2.100",
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := c.fetchStatus(cmd.Context())
			if err != nil {
				return err
			}
			v, ok := findVIP(s, name(args[0]))
			if !ok {
				return unknown("VIP", args[0], vipNames(s, nil))
			}
			return c.print(cmd, v, func(p *show.Page) { p.Why(s, v) })
		},
	}, vipNames)
}

// findVIP goes by name, or else by address, which is what an alert tends to give.
func findVIP(s *api.Status, given string) (api.VIP, bool) {
	if v, ok := s.FindVIP(given); ok {
		return v, true
	}
	if server, err := parseServer(given); err == nil {
		for _, v := range s.VIPs {
			if slices.Contains(v.Addresses, server.Addr()) || slices.Contains(v.Missing, server.Addr()) {
				return v, true
			}
		}
	}
	return api.VIP{}, false
}

func (c *cli) history() *cobra.Command {
	return c.takes(&cobra.Command{
		Use:   "history [VIP]",
		Short: "List recent moves and their causes, oldest first",
		RunE: func(cmd *cobra.Command, args []string) error {
			return run(cmd, c, api.OpHistory, api.HistoryRequest{VIP: nameAt(args, 0)},
				func(p *show.Page, h api.History) { p.History(time.Now(), h) })
		},
	}, vipNames)
}

func (c *cli) doctor() *cobra.Command {
	return c.takes(&cobra.Command{
		Use:   "doctor",
		Short: "Find what will hurt later, each with its fix",
		Long: `Have the daemon examine the cluster and this host, with the rights and the
sandbox that it runs under. Run it on each node. It changes nothing.

It exits 1 if it finds anything. Advice, which follows the findings, does not
count.`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			d, err := call(cmd.Context(), c, api.OpDoctor, api.None{}, commandTimeout)
			if err != nil {
				return err
			}
			err = c.print(cmd, d, func(p *show.Page) { p.Diagnosis(d) })
			if err == nil && len(d.Findings) > 0 {
				return errShown
			}
			return err
		},
	})
}
