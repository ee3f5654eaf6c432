package ctl

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/ctl/show"
)

func (c *cli) node() *cobra.Command {
	list := c.takes(&cobra.Command{
		Use:   "list",
		Short: "List the nodes, dead ones too",
		RunE: func(cmd *cobra.Command, _ []string) error {
			s, err := c.fetchStatus(cmd.Context())
			if err != nil {
				return err
			}
			return c.print(cmd, map[string]api.List[api.Node]{"nodes": s.Nodes}, func(p *show.Page) { p.Nodes(s) })
		},
	})
	forget := c.takes(&cobra.Command{
		Use:   "forget NODE",
		Short: "Remove a dead node's records",
		Long: `Remove what etcd remembers of a node that will not return, and give back at once
the pool addresses that no remaining node can hold. A live node is refused.`,
		RunE: func(cmd *cobra.Command, args []string) error {
			return run(cmd, c, api.OpForgetNode, api.NodeRequest{Node: name(args[0])}, (*show.Page).Forgotten)
		},
	}, nodeNames)
	return group("node", "List or forget nodes", list, forget)
}

func (c *cli) etcd() *cobra.Command {
	list := c.takes(&cobra.Command{
		Use:   "list",
		Short: "List the members of etcd",
		RunE: func(cmd *cobra.Command, _ []string) error {
			return run(cmd, c, api.OpEtcdMembers, api.None{}, (*show.Page).EtcdMembers)
		},
	})
	add := c.takes(&cobra.Command{
		Use:   "add NODE",
		Short: "Let a node join the embedded etcd",
		Long: `Add NODE, at the address that [etcd] members gives it in this node's file.
To replace a dead member, remove it first.`,
		Example: "  vipctl etcd remove lb3\n  vipctl etcd add lb3",
		RunE: func(cmd *cobra.Command, args []string) error {
			node := name(args[0])
			return run(cmd, c, api.OpAddEtcdMember, api.NodeRequest{Node: node},
				say("%s is added to etcd. It joins as soon as its vipd runs.", node))
		},
	}, nodeNames)
	remove := c.takes(&cobra.Command{
		Use:   "remove NODE",
		Short: "Remove a member from the embedded etcd",
		RunE: func(cmd *cobra.Command, args []string) error {
			node := name(args[0])
			return run(cmd, c, api.OpRemoveEtcdMember, api.NodeRequest{Node: node}, say("%s is removed from etcd.", node))
		},
	}, nodeNames)
	return group("etcd", "List, replace or recover members of the embedded etcd", list, add, remove, c.recoverEtcd())
}

func (c *cli) recoverEtcd() *cobra.Command {
	var force bool
	cmd := c.takes(&cobra.Command{
		Use:   "recover",
		Short: "Make this node's member a working etcd by itself",
		Long: `When most of the embedded etcd's members are lost, make a new cluster of this
node's member alone, with the records that it has. Run it on one node only, and
then let each other member in with vipctl etcd add.

If the others are only cut off, both sides will answer for the VIPs. Make sure
that they are dead, then say so with --force.`,
		Example: "  vipctl etcd recover --force",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if !force {
				return errors.New("a recovery gives two holders if the other members are alive; make sure that they are dead and add --force")
			}
			return run(cmd, c, api.OpRecoverEtcd, api.None{},
				say("etcd works again, with this member alone. Every VIP is served within a little over one ttl. Let each other member in with: vipctl etcd add %s", "NODE"))
		},
	})
	cmd.Flags().BoolVar(&force, "force", false, "confirm that the other members are dead (required)")
	return cmd
}
