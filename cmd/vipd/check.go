package main

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/notify"
	"github.com/vipd-project/vipd/internal/sys/logging"
	"github.com/vipd-project/vipd/internal/sys/printable"
)

func checkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Report every mistake in the configuration",
		Long: `Reads the file and conf.d/*.toml beside it, and reports every mistake with its
line and the likely fix. It needs no root, etcd or particular interface, so it
can run before the file is copied to the nodes. A certificate, secret or
template that this host lacks is only a warning.`,
		Example: "  vipd check --config ./vipd.toml --print",
		Args:    flagsOnly,
	}
	path := configFlag(cmd)
	show := cmd.Flags().Bool("print", false, "print every setting in force, defaults included")
	candidate := cmd.Flags().String("candidate", "", "judge this `FILE` in the place of the configuration file, together with conf.d")
	as := cmd.Flags().String("as", "", "judge the candidate as the file `NAME` in conf.d instead")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *candidate == "" && cmd.Flags().Changed("candidate") { // as from a script's unset variable
			return usageError{errors.New("--candidate names no file")}
		}
		target, err := candidateTarget(*path, *candidate, *as)
		if err != nil {
			return err
		}
		cfg, err := config.LoadWith(*path, *candidate, target)
		if err != nil {
			return err
		}
		if err := checkTemplates(cfg); err != nil {
			return err
		}
		for _, warning := range configWarnings(cfg) {
			fmt.Fprintln(logging.At(cmd.ErrOrStderr(), slog.LevelWarn), "warning:", printable.Text(warning))
		}
		result := printable.Text(*path) + ": ok\n"
		if *show {
			result = config.Describe(cfg)
		}
		_, err = fmt.Fprint(cmd.OutOrStdout(), result)
		return err
	}
	return cmd
}

// candidateTarget returns where a candidate would be copied to, or "" if there is none.
func candidateTarget(path, candidate, as string) (string, error) {
	name := filepath.Base(as)
	switch {
	case as != "" && candidate == "":
		return "", usageError{errors.New("--as needs --candidate")}
	case candidate == "":
		return "", nil
	case as == "":
		return path, nil
	case name[0] == '.' || !strings.EqualFold(filepath.Ext(name), ".toml"):
		return "", usageError{fmt.Errorf("vipd would not read %s: a name in conf.d ends in .toml, and begins with no dot", name)}
	}
	return filepath.Join(filepath.Dir(path), "conf.d", name), nil
}

// configFlag gives cmd the --config flag.
func configFlag(cmd *cobra.Command) *string {
	path := cmd.Flags().StringP("config", "c", config.DefaultPath, "the configuration `FILE`")
	_ = cmd.MarkFlagFilename("config", "toml") // fails only for a flag that does not exist
	return path
}

// checkTemplates reports the templates that this host has and that do not parse.
func checkTemplates(cfg *config.Config) error {
	var found config.Error
	for _, name := range slices.Sorted(maps.Keys(cfg.Templates)) {
		source := cfg.Templates[name].Source
		if err := notify.CheckTemplate(source); err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
			found.Problems = append(found.Problems, config.Problem{File: source, Key: "template." + name, Message: err.Error()})
		}
	}
	if len(found.Problems) == 0 {
		return nil
	}
	return &found
}

// configWarnings lists what is allowed but probably not meant.
func configWarnings(cfg *config.Config) (warnings []string) {
	for _, path := range cfg.Files() {
		if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
			warning := path + " does not exist on this host"
			if slices.Contains(cfg.Etcd.SecretFiles, path) {
				warning += "; copy it from another node or, for a new cluster, run vipd init"
			}
			warnings = append(warnings, warning)
		}
	}
	if cfg.BGP != nil {
		for _, name := range slices.Sorted(maps.Keys(cfg.BGP.Peers)) {
			if p := cfg.BGP.Peers[name]; p.BFD != nil && p.Multihop > 1 {
				warnings = append(warnings, "bgp.peer."+name+" has multihop, but its bfd comes up only if the router is directly connected")
			}
			if cfg.BGP.Peers[name].BFD != nil && cfg.BGP.GracefulRestart > 0 {
				warnings = append(warnings, "bgp.peer."+name+" has bfd, which cancels graceful_restart unless the router is told otherwise: "+
					`"bfd graceful" in BIRD, "bfd check-control-plane-failure" in FRR`)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(cfg.VIPs)) {
		if vip := cfg.VIPs[name]; vip.OnlyRoutes && balancesAt(cfg, vip) {
			warnings = append(warnings, "vip."+name+" has accept = false, so the service at its address gets no traffic")
		}
	}
	warnings = append(warnings, strayServers(cfg)...)
	if len(cfg.Etcd.Endpoints)+len(cfg.Etcd.Members) > 0 {
		return warnings
	}
	return append(warnings, standaloneWarnings(cfg)...)
}

// strayServers lists the servers whose node is none that may hold their service's VIP.
func strayServers(cfg *config.Config) (warnings []string) {
	for _, name := range slices.Sorted(maps.Keys(cfg.Services)) {
		s := cfg.Services[name]
		for _, server := range s.Servers {
			if vip := cfg.VIPs[s.VIP]; vip != nil && server.Node != "" && !vip.Allows(server.Node) {
				warnings = append(warnings, fmt.Sprintf("service.%s has %s for the node %s alone, which is not in the nodes of vip.%s", name, server.Address.Addr(), server.Node, s.VIP))
			}
		}
	}
	return warnings
}

func balancesAt(cfg *config.Config, vip *config.VIP) bool {
	for _, s := range cfg.Services {
		here := s.VIP == vip.Name || slices.ContainsFunc(vip.Addresses, func(a config.Address) bool { return a.Prefix.Addr() == s.Address })
		if here {
			return true
		}
	}
	return false
}

// standaloneWarnings lists what a file with no etcd cannot do.
func standaloneWarnings(cfg *config.Config) (warnings []string) {
	for _, name := range slices.Sorted(maps.Keys(cfg.VIPs)) {
		vip := cfg.VIPs[name]
		if vip.Anycast {
			continue
		}
		if len(warnings) == 0 {
			warnings = append(warnings, "[etcd] has neither endpoints nor members, so this node stands alone and nothing fails over")
		}
		key, nodes := "nodes", vip.Nodes
		if len(nodes) == 0 {
			key, nodes = "prefer", vip.Prefer
		}
		if len(nodes) > 1 {
			warnings = append(warnings, fmt.Sprintf("vip.%s names %s in %s, but without etcd they cannot agree, and each host would hold it alone; "+
				"give [etcd] endpoints or members", name, strings.Join(nodes, ", "), key))
		}
	}
	return warnings
}
