package ctl

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/sys/printable"
)

// takes gives cmd the arguments that its Use line names, such as "move VIP
// [NODE]": their number is checked, and names are completed from the status.
func (c *cli) takes(cmd *cobra.Command, complete ...completer) *cobra.Command {
	params := strings.Fields(cmd.Use)[1:]
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if len(args) > len(params) {
			return fmt.Errorf("unexpected argument %q", args[len(params)])
		}
		if len(args) < len(params) && !strings.HasPrefix(params[len(args)], "[") {
			return fmt.Errorf("%s is missing", params[len(args)])
		}
		// An unset shell variable must not turn "drain $NODE" into "drain this node".
		if i := slices.IndexFunc(args, func(arg string) bool { return name(arg) == "" }); i >= 0 {
			return fmt.Errorf("%s is empty", strings.Trim(params[i], "[]"))
		}
		return nil
	}
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
		if len(args) >= len(complete) {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return c.completions(cmd, args, complete[len(args)]), cobra.ShellCompDirectiveNoFileComp
	}
	return cmd
}

// name returns a name as the configuration spells it.
func name(s string) string { return strings.ToLower(strings.TrimSpace(s)) }

// nameAt returns the name in args[i], or nothing if it was left out.
func nameAt(args []string, i int) string {
	if i >= len(args) {
		return ""
	}
	return name(args[i])
}

// unknown says that there is no such thing, and what there is.
func unknown(kind, given string, known []string) error {
	const most = 10
	switch {
	case len(known) == 0:
		return failure{fmt.Errorf("there is no %s %q, nor any other", kind, given)}
	case len(known) > most:
		return failure{fmt.Errorf("there is no %s %q; vipctl status lists all %d", kind, given, len(known))}
	default:
		return failure{fmt.Errorf("there is no %s %q, only %s", kind, given, printable.Escape(strings.Join(known, ", ")))}
	}
}

// parseServer reads an address with or without a port.
func parseServer(s string) (netip.AddrPort, error) {
	s = strings.TrimSpace(s)
	server, err := netip.ParseAddrPort(s)
	if err != nil || server.Port() == 0 {
		if strings.HasPrefix(s, "[") && strings.HasSuffix(s, "]") {
			s = s[1 : len(s)-1]
		}
		addr, err := netip.ParseAddr(s)
		if err != nil {
			return netip.AddrPort{}, fmt.Errorf("%q is not an address such as 198.51.100.11, 198.51.100.11:8443 or [2001:db8::11]:8443", s)
		}
		server = netip.AddrPortFrom(addr, 0)
	}
	return netip.AddrPortFrom(server.Addr().Unmap(), server.Port()), nil
}

// parsePrefixes reads addresses, each with or without a length.
func parsePrefixes(flag string, values []string) ([]netip.Prefix, error) {
	var prefixes []netip.Prefix
	var errs []error
	for _, value := range values {
		value = strings.TrimSpace(value)
		prefix, err := netip.ParsePrefix(value)
		if addr, addrErr := netip.ParseAddr(value); addrErr == nil && addr.Zone() == "" {
			prefix, err = netip.PrefixFrom(addr.Unmap(), addr.Unmap().BitLen()), nil
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("--%s: %q is not an address such as 192.0.2.100 or 2001:db8::/64", flag, value))
		}
		prefixes = append(prefixes, prefix)
	}
	return prefixes, errors.Join(errs...)
}

func findService(s *api.Status, name string) (api.Service, bool) {
	i := slices.IndexFunc(s.Services, func(service api.Service) bool { return service.Name == name })
	if i < 0 {
		return api.Service{}, false
	}
	return s.Services[i], true
}
