package ctl

import (
	"cmp"
	"errors"

	"github.com/spf13/cobra"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/ctl/show"
)

func showMove(p *show.Page, m api.Moved) { p.Move(m.Move) }

func (c *cli) move() *cobra.Command {
	return c.takes(&cobra.Command{
		Use:   "move VIP [NODE]",
		Short: "Hand a VIP over to another node",
		Long: `Hand the VIP over to NODE, or to its standby, and return once the new holder
answers. If the node cannot hold it, the VIP stays where it is.`,
		Example: "  vipctl move web lb2",
		RunE: func(cmd *cobra.Command, args []string) error {
			return run(cmd, c, api.OpMove, api.MoveRequest{VIP: name(args[0]), Node: nameAt(args, 1)}, showMove)
		},
	}, vipNames, nodeNames)
}

func (c *cli) drain() *cobra.Command {
	var force, noWait bool
	cmd := c.takes(&cobra.Command{
		Use:   "drain [NODE]",
		Short: "Take a node out of service",
		Long: `Move the VIPs off NODE, or off this node, withdraw its routes and take it out
of node_port services. It stays out, across restarts, until vipctl resume.
The last node that is fit to hold a VIP is refused without --force, and a drain
that fails is undone. Where a VIP has linger, it then waits for the node's
connections to end. It warns if vipctl can-stop would still say no.`,
		RunE: func(cmd *cobra.Command, args []string) error {
			d, err := call(cmd.Context(), c, api.OpDrain, api.DrainRequest{Node: nameAt(args, 0), Force: force}, commandTimeout)
			if err == nil && !noWait {
				err = c.awaitConnections(cmd, d.Node)
			}
			if err != nil {
				return err
			}
			var warning show.Page
			err = c.print(cmd, d, func(p *show.Page) {
				p.Moves(d.Moves)
				p.Linef("%[1]s is drained, until: vipctl resume %[1]s", d.Node)
				if len(d.Warnings) > 0 {
					warning.Stoppable(api.Stoppable{Node: d.Node, Reasons: d.Warnings})
				}
			})
			return cmp.Or(err, write(cmd.ErrOrStderr(), warning.String()))
		},
	}, nodeNames)
	cmd.Flags().BoolVar(&force, "force", false, "drain even if a VIP is then not served")
	cmd.Flags().BoolVar(&noWait, "no-wait", false, "return once the VIPs have moved, although connections linger")
	return cmd
}

func (c *cli) resume() *cobra.Command {
	return c.takes(&cobra.Command{
		Use:   "resume [NODE]",
		Short: "Put a drained node back in service",
		Long: `Let NODE, or this node, hold VIPs again. VIPs that are served elsewhere stay
there, unless preempt_after or vipctl rebalance brings them back.`,
		RunE: func(cmd *cobra.Command, args []string) error {
			return run(cmd, c, api.OpResume, api.NodeRequest{Node: nameAt(args, 0)}, func(p *show.Page, m api.Moves) {
				p.Moves(m)
				p.Linef("%s is in service.", m.Node)
			})
		},
	}, nodeNames)
}

func (c *cli) rebalance() *cobra.Command {
	return c.takes(&cobra.Command{
		Use:   "rebalance",
		Short: "Spread the VIPs evenly again",
		RunE: func(cmd *cobra.Command, _ []string) error {
			return run(cmd, c, api.OpRebalance, api.None{}, func(p *show.Page, m api.Moves) {
				p.Moves(m)
				if len(m.Moves) == 0 {
					p.Linef("No VIP needs to move.")
				}
			})
		},
	})
}

func (c *cli) takeover() *cobra.Command {
	var force bool
	cmd := c.takes(&cobra.Command{
		Use:   "takeover VIP",
		Short: "Take a VIP whose holder and witnesses are all dead",
		Long: `Make this node the holder although neither the old holder nor any of its
witnesses can be asked. With etcd down too, this node holds until etcd says
otherwise.

If the old holder is only cut off, both will answer for the VIP. Make sure that
it is dead, then say so with --force.`,
		Example: "  vipctl takeover --force web",
		RunE: func(cmd *cobra.Command, args []string) error {
			if !force {
				return errors.New("a takeover gives two holders if the old one is alive; make sure that it is dead and add --force, or use vipctl move")
			}
			return run(cmd, c, api.OpTakeover, api.TakeoverRequest{VIP: name(args[0])}, showMove)
		},
	}, vipNames)
	cmd.Flags().BoolVar(&force, "force", false, "confirm that the holder is dead (required)")
	return cmd
}

func (c *cli) reload() *cobra.Command {
	var req api.ReloadRequest
	cmd := c.takes(&cobra.Command{
		Use:   "reload",
		Short: "Apply this node's configuration file",
		Long: `Read this node's file and conf.d again and apply the difference. A file with a
mistake changes nothing. Keys that only a restart can apply are named, and keep
their old values until then.

New and changed checks are run first, in a dry run too. If they would make this
node unfit for a VIP that it holds, the file is refused, unless a node that could
take over passes the same checks already.`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return run(cmd, c, api.OpReload, req, (*show.Page).Reloaded)
		},
	})
	cmd.Flags().BoolVar(&req.DryRun, "dry-run", false, "only run the new checks and show what would change")
	cmd.Flags().BoolVar(&req.Force, "force", false, "apply it even if its checks leave a VIP unserved, or it cuts this node off from etcd")
	return cmd
}
