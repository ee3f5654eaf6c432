package ctl

import (
	"github.com/spf13/cobra"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/ctl/show"
)

func (c *cli) server() *cobra.Command {
	return group("server", "List or change real servers at run time",
		c.listServers(),
		c.addServer(),
		c.changeServer("remove", "Remove a server that was added at run time, once its connections end",
			api.OpRemoveServer, "%s is removed from %s; its connections may finish."),
		c.changeServer("drain", "Send a server no new connections",
			api.OpDrainServer, "%s is drained in %s; its connections may finish."),
		c.changeServer("resume", "Put a drained server back in service",
			api.OpResumeServer, "%s is back in %s."),
	)
}

func (c *cli) listServers() *cobra.Command {
	return c.takes(&cobra.Command{
		Use:   "list [SERVICE]",
		Short: "List real servers with their health and traffic",
		Long: `List the real servers of one service, or of all. Health is as this node finds
it; connections and traffic show on the node that balances the service.`,
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := c.fetchStatus(cmd.Context())
			if err != nil {
				return err
			}
			services := s.Services
			if len(args) > 0 {
				service, ok := findService(s, name(args[0]))
				if !ok {
					return unknown("service", args[0], serviceNames(s, nil))
				}
				services = []api.Service{service}
			}
			return c.print(cmd, map[string]api.List[api.Service]{"services": services},
				func(p *show.Page) { p.Servers(s.Time, services) })
		},
	}, serviceNames)
}

func (c *cli) addServer() *cobra.Command {
	var req api.AddServerRequest
	cmd := c.takes(&cobra.Command{
		Use:   "add SERVICE ADDRESS",
		Short: "Add a real server, on every node",
		Long: `Add a real server, or change one that was added this way. It is kept in etcd,
so it lasts across failovers and restarts. Without a port it gets the service's.`,
		Example: "  vipctl server add https 198.51.100.13:8443 --weight 3",
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if req.ServerRequest, err = serverRequest(args); err != nil {
				return err
			}
			return run(cmd, c, api.OpAddServer, req, say("%s is added to %s.", args[1], req.Service))
		},
	}, serviceNames)
	cmd.Flags().Uint32Var(&req.Weight, "weight", 1, "its share of new connections")
	cmd.Flags().BoolVar(&req.Backup, "backup", false, "use it only while fewer than min_healthy others are up")
	cmd.Flags().Uint32Var(&req.MaxConnections, "max-connections", 0, "most connections at once (default no limit)")
	return cmd
}

func (c *cli) changeServer(verb, short string, op api.Op[api.ServerRequest, api.Done], done string) *cobra.Command {
	var ifExists bool
	cmd := c.takes(&cobra.Command{
		Use:   verb + " SERVICE ADDRESS",
		Short: short,
		RunE: func(cmd *cobra.Command, args []string) error {
			req, err := serverRequest(args)
			if err != nil {
				return err
			}
			req.IfExists = ifExists
			return run(cmd, c, op, req, say(done, args[1], req.Service))
		},
	}, serviceNames, serverAddresses)
	if op == api.OpRemoveServer {
		cmd.Flags().BoolVar(&ifExists, "if-exists", false, "succeed if the service has no such server")
	}
	return cmd
}

func serverRequest(args []string) (api.ServerRequest, error) {
	address, err := parseServer(args[1])
	return api.ServerRequest{Service: name(args[0]), Address: address}, err
}
