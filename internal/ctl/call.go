package ctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/ctl/show"
	"github.com/vipd-project/vipd/internal/sys/paths"
)

const (
	statusTimeout  = 10 * time.Second
	commandTimeout = time.Minute
)

// cli holds the flags that every command takes.
type cli struct {
	socket  string
	json    bool
	timeout time.Duration
}

func (c *cli) addFlags(root *cobra.Command) {
	flags := root.PersistentFlags()
	flags.StringVar(&c.socket, "socket", "", "`path` of the control socket (default $VIPD_SOCKET, else "+paths.DefaultSocket+")")
	flags.BoolVar(&c.json, "json", false, "print the result as JSON")
	flags.DurationVar(&c.timeout, "timeout", 0, "longest wait for the daemon (default 10s for the status, else 1m)")
	root.PersistentPreRunE = func(*cobra.Command, []string) error {
		if flags.Changed("timeout") && c.timeout <= 0 {
			return errors.New("--timeout must be more than zero")
		}
		if flags.Changed("socket") && c.socket == "" {
			return errors.New("--socket is empty")
		}
		return nil
	}
}

func (c *cli) socketPath() string {
	var moved string
	if _, err := os.Stat(paths.DefaultSocket); err != nil {
		moved, _ = os.Readlink(paths.SocketLink) // there is seldom one
	}
	return cmp.Or(c.socket, os.Getenv("VIPD_SOCKET"), moved, paths.DefaultSocket)
}

func (c *cli) client() *api.Client {
	client := api.NewClient(c.socketPath())
	client.SudoUser = os.Getenv("SUDO_USER")
	return client
}

func call[Req, Res any](ctx context.Context, c *cli, op api.Op[Req, Res], req Req, timeout time.Duration) (Res, error) {
	limited, cancel := context.WithTimeout(ctx, cmp.Or(c.timeout, timeout))
	defer cancel()
	res, err := op.Call(limited, c.client(), req)
	switch {
	case err == nil:
		return res, nil
	case ctx.Err() != nil:
		return res, failure{errors.New("interrupted; the daemon may have acted already")}
	default:
		return res, failure{err}
	}
}

// run sends one command and prints its result.
func run[Req, Res any](cmd *cobra.Command, c *cli, op api.Op[Req, Res], req Req, layout func(*show.Page, Res)) error {
	res, err := call(cmd.Context(), c, op, req, commandTimeout)
	if err != nil {
		return err
	}
	return c.print(cmd, res, func(p *show.Page) { layout(p, res) })
}

// say is the layout of a command whose result is only that it is done.
func say(format string, args ...any) func(*show.Page, api.Done) {
	return func(p *show.Page, _ api.Done) { p.Linef(format, args...) }
}

func (c *cli) fetchStatus(ctx context.Context) (*api.Status, error) {
	return call(ctx, c, api.OpStatus, api.None{}, statusTimeout)
}

// print writes value for --json, and otherwise what layout makes.
func (c *cli) print(cmd *cobra.Command, value any, layout func(*show.Page)) error {
	out := cmd.OutOrStdout()
	if c.json {
		return writeJSON(out, value, "  ")
	}
	page := newPage(out)
	layout(page)
	return write(out, page.String())
}

func newPage(out io.Writer) *show.Page {
	return &show.Page{Colour: isTerminal(out) && os.Getenv("NO_COLOR") == ""}
}

// isTerminal reports whether out is a terminal that understands escapes.
func isTerminal(out io.Writer) bool {
	file, ok := out.(*os.File)
	if !ok || os.Getenv("TERM") == "dumb" {
		return false
	}
	_, err := unix.IoctlGetTermios(int(file.Fd()), unix.TCGETS)
	return err == nil
}

func writeJSON(out io.Writer, value any, indent string) error {
	text, err := show.JSON(value, indent)
	if err != nil {
		return failure{err}
	}
	return write(out, text)
}

func write(out io.Writer, text string) error {
	if _, err := io.WriteString(out, text); err != nil {
		return failure{fmt.Errorf("writing the result: %w", err)}
	}
	return nil
}
