package ctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/spf13/cobra"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/ctl/show"
	"github.com/vipd-project/vipd/internal/sys/wake"
)

const waitInterval = 100 * time.Millisecond

func (c *cli) canStop() *cobra.Command {
	return c.takes(&cobra.Command{
		Use:   "can-stop [NODE]",
		Short: "Say whether the cluster can do without a node",
		Long: `Exit 0 if every VIP stays served and etcd keeps its majority without NODE, or
without this node, and its host. Otherwise say why not, and exit 1.

It changes nothing and reserves nothing, so stop one node at a time.`,
		Example: "  vipctl can-stop && systemctl reboot",
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := call(cmd.Context(), c, api.OpCanStop, api.NodeRequest{Node: nameAt(args, 0)}, commandTimeout)
			if refusal, ok := errors.AsType[*api.Error](err); ok && refusal.Unknown {
				return failure{errors.New("the running vipd is too old to say; on a node that has been upgraded, run: vipctl can-stop NODE")}
			}
			if err != nil {
				return err
			}
			err = c.print(cmd, s, func(p *show.Page) { p.Stoppable(s) })
			if err == nil && !s.Safe {
				return errShown
			}
			return err
		},
	}, nodeNames)
}

func (c *cli) wait() *cobra.Command {
	return c.takes(&cobra.Command{
		Use:   "wait",
		Short: "Wait until this node has joined and every VIP is served",
		Long: `Wait for the daemon to answer, for this node to join its cluster, and for every
VIP to be served. At --timeout, which is a minute unless given, say what is
still missing and exit 1.`,
		Example: "  systemctl start vipd && vipctl wait --timeout 2m",
		RunE: func(cmd *cobra.Command, _ []string) error {
			s, err := c.awaitReady(cmd.Context())
			if err != nil {
				return failure{err}
			}
			return c.print(cmd, s, func(p *show.Page) { p.Linef("%s has joined, and every VIP is served.", s.Node) })
		},
	})
}

// awaitReady asks for the status until nothing is missing. It so outlasts a
// restart, and works with a daemon of any release.
func (c *cli) awaitReady(ctx context.Context) (*api.Status, error) {
	timeout := cmp.Or(c.timeout, commandTimeout)
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var last error
	for denied := 0; ; {
		asked := time.Now()
		s, err := api.OpStatus.Call(limited, c.client(), api.None{})
		if err == nil {
			err = missing(s)
		}
		// A new socket is closed to the group for an instant. A longer refusal will not end.
		if denied++; !errors.Is(err, fs.ErrPermission) {
			denied = 0
		}
		if err == nil || denied > 10 {
			return s, err
		}
		// A call that the time-out has merely cut short says nothing new.
		if limited.Err() == nil || last == nil || time.Since(asked) > time.Second {
			last = err
		}
		if !wake.Sleep(limited, waitInterval) {
			if ctx.Err() != nil {
				return nil, errors.New("interrupted")
			}
			return nil, fmt.Errorf("gave up after %v: %s", timeout, last.Error()) // not wrapped: it exits 1 without a daemon too
		}
	}
}

// missing returns what keeps a status from being that of a working node in a working cluster.
func missing(s *api.Status) error {
	switch {
	case !s.Etcd.Reachable:
		return fmt.Errorf("%s has not joined: it does not reach etcd (%s)", s.Node, cmp.Or(s.Etcd.Error, "no answer yet"))
	case s.Joining != "":
		return fmt.Errorf("%s has not joined: %s", s.Node, s.Joining)
	}
	var unserved []string
	for _, v := range s.VIPs {
		if !v.Served {
			unserved = append(unserved, v.Name)
		}
	}
	if len(unserved) > 0 {
		return fmt.Errorf("not served: %s; see vipctl why %s", api.Few(unserved), unserved[0])
	}
	return nil
}
