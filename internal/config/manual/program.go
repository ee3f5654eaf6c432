package manual

import (
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// Program returns the section 8 page of a program, from its commands' help.
func Program(root *cobra.Command) string {
	root.InitDefaultVersionFlag()
	root.InitDefaultCompletionCmd()
	p := newPage(root.Name(), 8, strings.ToLower(root.Short[:1])+root.Short[1:])
	p.heading(".SH", "SYNOPSIS")
	p.text("`" + root.Name() + "` command [flags]")
	p.heading(".SH", "DESCRIPTION")
	p.help(root)
	p.heading(".SH", "COMMANDS")
	p.commands(root)
	return p.finish()
}

func (p *page) commands(parent *cobra.Command) {
	for _, cmd := range parent.Commands() {
		switch {
		case !cmd.IsAvailableCommand():
		case cmd.Name() == "completion":
			p.heading(".SS", cmd.CommandPath()+" bash|zsh|fish")
			p.text(cmd.Short + ".")
		case cmd.HasAvailableSubCommands():
			p.commands(cmd)
		default:
			p.heading(".SS", cmd.UseLine())
			p.help(cmd)
		}
	}
}

func (p *page) help(cmd *cobra.Command) {
	if cmd.Long != "" {
		p.paragraphs(cmd.Long)
	} else {
		p.paragraphs(cmd.Short + ".")
	}
	cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
		if f.Hidden || f.Name == "help" {
			return
		}
		argument, usage := pflag.UnquoteUsage(f)
		term := "`--" + f.Name + "` " + argument
		if f.Shorthand != "" {
			term = "`-" + f.Shorthand + "`, " + term
		}
		switch f.DefValue {
		case "", "[]", "false", "0", "0s":
		default:
			usage += " (default " + f.DefValue + ")"
		}
		p.item(term, usage)
	})
	if cmd.Example != "" {
		p.verbatim(cmd.Example)
	}
}
