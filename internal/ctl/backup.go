package ctl

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/ctl/show"
	"github.com/vipd-project/vipd/internal/sys/statefile"
)

// takesFile is takes for a command whose argument the shell can complete.
func (c *cli) takesFile(cmd *cobra.Command) *cobra.Command {
	c.takes(cmd).ValidArgsFunction = nil
	return cmd
}

func (c *cli) backup() *cobra.Command {
	return c.takesFile(&cobra.Command{
		Use:   "backup FILE",
		Short: "Save what the configuration files do not hold",
		Long: `Write the run-time VIPs and servers, pool addresses, drains, terms and history to
FILE as JSON, or with - to standard output. An earlier FILE is replaced only
once the new one is whole.`,
		RunE: func(cmd *cobra.Command, args []string) error {
			b, err := call(cmd.Context(), c, api.OpBackup, api.None{}, commandTimeout)
			if err != nil {
				return err
			}
			if args[0] == "-" {
				err = write(cmd.OutOrStdout(), string(b.Data))
			} else if err = replaceFile(args[0], b.Data); err != nil {
				err = fileFailure("write", args[0], err)
			} else {
				b.Changed = true // the file
				err = c.print(cmd, b.Saved, func(p *show.Page) { p.Saved(args[0], b.Saved) })
			}
			if err != nil {
				return err
			}
			var warnings show.Page
			warnings.Skipped("is left out", b.Skipped)
			return write(cmd.ErrOrStderr(), warnings.String())
		},
	})
}

func (c *cli) restore() *cobra.Command {
	var req api.RestoreRequest
	cmd := c.takesFile(&cobra.Command{
		Use:   "restore FILE",
		Short: "Load a backup into the running cluster",
		Long: `Add what FILE has and the cluster lacks, and put back what has changed since.
Nothing is removed. With -, the backup is read from standard input.

A damaged backup changes nothing. Nor does one with entries that clash with the
configuration or with the cluster's other VIPs, unless they are to be skipped.
A restore that was interrupted can be run again.`,
		Example: "  vipctl restore --dry-run vipd.json\n  vipctl restore vipd.json",
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if req.Data, err = readBackup(args[0], cmd.InOrStdin()); err != nil {
				return fileFailure("read", args[0], err)
			}
			r, err := call(cmd.Context(), c, api.OpRestore, req, commandTimeout)
			if err != nil {
				return err
			}
			if err := c.print(cmd, r, func(p *show.Page) { p.Restored(r) }); err != nil || len(r.Clashes) == 0 || req.SkipClashes {
				return err
			}
			return failure{errors.New("the backup clashes with this cluster; mend that, or restore the rest with --skip-clashes")}
		},
	})
	cmd.Flags().BoolVar(&req.DryRun, "dry-run", false, "only show what would change")
	cmd.Flags().BoolVar(&req.SkipClashes, "skip-clashes", false, "leave out the entries that clash, and restore the rest")
	return cmd
}

func fileFailure(verb, path string, err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		err = e.Err // its path may be a temporary one
	}
	return failure{fmt.Errorf("cannot %s %s: %w", verb, path, err)}
}

func readBackup(path string, in io.Reader) ([]byte, error) {
	if path != "-" {
		f, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer f.Close()
		in = f
	}
	data, err := io.ReadAll(io.LimitReader(in, api.MaxBackup+1))
	if len(data) > api.MaxBackup {
		return nil, fmt.Errorf("it is larger than %d MiB, the limit for a backup", api.MaxBackup>>20)
	}
	return data, err
}

// replaceFile leaves either the old content or the new, whatever happens meanwhile.
func replaceFile(path string, data []byte) error {
	mode := fs.FileMode(0o600)
	if old, err := os.Stat(path); err == nil && !old.Mode().IsRegular() {
		return os.WriteFile(path, data, mode) // a pipe or a device must stay one
	} else if err == nil {
		mode = old.Mode().Perm()
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	return statefile.WriteSynced(path, data, mode)
}
