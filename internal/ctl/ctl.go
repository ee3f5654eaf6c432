// Package ctl is vipctl: its commands, their flags and its exit statuses.
package ctl

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/ctl/show"
	"github.com/vipd-project/vipd/internal/sys/version"
)

// The exit statuses.
const (
	exitDone = iota
	exitFailed
	exitUsage
	exitUnreachable
)

// failure is an error met after the command line was accepted. Every other
// error, cobra's among them, is wrong usage.
type failure struct{ error }

func (f failure) Unwrap() error { return f.error }

// errShown is a failure that the output has explained already.
var errShown = failure{errors.New("see the output")}

// Run runs vipctl and returns its exit status.
func Run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	root := NewCommand()
	root.SetArgs(args)
	out, asJSON := &watched{Writer: stdout}, slices.ContainsFunc(args, asksForJSON)
	if root.SetOut(stdout); asJSON { // a page must see that it is on a terminal
		root.SetOut(out)
	}
	root.SetErr(stderr)
	root.InitDefaultCompletionCmd()
	requireSubcommands(root)

	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return exitDone
	}
	if errors.Is(err, errShown) {
		return exitFailed
	}
	var message show.Page
	prefix := "vipctl: "
	for line := range strings.Lines(err.Error()) {
		message.Linef("%s%s", prefix, strings.TrimSpace(line))
		prefix = "  "
	}
	status := exitStatus(err)
	if asJSON && !out.written {
		_ = writeJSON(stdout, map[string]api.Failure{"error": {Code: failureCodes[status], Message: err.Error()}}, "  ")
	}
	if status == exitUsage {
		message.Linef("See '%s --help'.", cmd.CommandPath())
	}
	_, _ = io.WriteString(stderr, message.String())
	return status
}

var failureCodes = map[int]api.FailureCode{exitFailed: api.Failed, exitUsage: api.WrongUsage, exitUnreachable: api.Unreachable}

// asksForJSON looks at the command line itself, which may be too wrong to be parsed.
func asksForJSON(arg string) bool { return arg == "--json" || arg == "--json=true" }

// watched tells whether a result has been printed.
type watched struct {
	io.Writer
	written bool
}

func (w *watched) Write(b []byte) (int, error) {
	w.written = true
	return w.Writer.Write(b)
}

func exitStatus(err error) int {
	f, ok := errors.AsType[failure](err)
	if !ok {
		return exitUsage
	}
	if _, ok := errors.AsType[*api.UnreachableError](f.error); ok {
		return exitUnreachable
	}
	return exitFailed
}

// NewCommand returns vipctl's tree of commands.
func NewCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "vipctl",
		Short: "Inspect and steer a running vipd",
		Long: `vipctl talks to the vipd on this host, which answers for the whole cluster.

It exits 0 when done, 1 when the command failed or was refused, 2 on wrong
usage, and 3 when the daemon cannot be reached.`,
		Version:       version.Version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetVersionTemplate("vipctl {{.Version}}\n")
	c := new(cli)
	c.addFlags(root)
	root.AddCommand(
		c.status(), c.why(), c.history(), c.doctor(), c.canStop(), c.wait(),
		c.move(), c.drain(), c.resume(), c.rebalance(), c.takeover(), c.reload(), c.restart(),
		c.node(), c.etcd(), c.server(), c.vip(), c.pool(), c.backup(), c.restore(),
	)
	return root
}

func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short}
	cmd.AddCommand(commands...)
	return cmd
}

// requireSubcommands makes a missing or misspelt subcommand wrong usage. Left
// to itself, cobra prints the help and reports success.
func requireSubcommands(cmd *cobra.Command) {
	if !cmd.HasSubCommands() {
		return
	}
	var names []string
	for _, sub := range cmd.Commands() {
		requireSubcommands(sub)
		names = append(names, sub.Name())
	}
	cmd.Args = cobra.ArbitraryArgs
	cmd.SuggestionsMinimumDistance = 2
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return fmt.Errorf("give one of the commands %s", strings.Join(names, ", "))
		}
		if like := cmd.SuggestionsFor(args[0]); len(like) > 0 {
			return fmt.Errorf("unknown command %q; did you mean %q?", args[0], like[0])
		}
		return fmt.Errorf("unknown command %q", args[0])
	}
}
