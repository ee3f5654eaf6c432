package notify

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/sys/backoff"
	"github.com/vipd-project/vipd/internal/sys/proc"
	"github.com/vipd-project/vipd/internal/sys/statefile"
)

const (
	commandTimeout = 30 * time.Second // for validate and notify
	firstRetry     = time.Second
	slowestRetry   = time.Minute
)

// output is one template's file, and what is still to be done about it.
type output struct {
	config *config.Template
	log    *slog.Logger
	// marker exists from before a swap until notify has succeeded, so that a
	// restart in between does not leave the reader on the old file for good.
	marker     string
	notifyOwed bool
	inherited  bool // the file was there before this run

	err     error  // from the last attempt
	failed  []byte // the content of that attempt
	backoff backoff.Delay
	retryAt time.Time
}

// update brings the file up to date. What has just failed is tried again only
// when its wait is over.
func (o *output) update(ctx context.Context, data Data) {
	content, err := render(o.config.Source, data)
	if err == nil {
		if o.failed != nil && bytes.Equal(content, o.failed) && time.Now().Before(o.retryAt) {
			return
		}
		err = o.install(ctx, content)
	}
	switch {
	case ctx.Err() != nil:
	case err == nil:
		o.err, o.failed, o.backoff = nil, nil, 0
	default:
		if o.err == nil || o.err.Error() != err.Error() {
			o.log.Warn("template failed", "why", err)
		}
		o.err, o.failed, o.retryAt = err, content, time.Now().Add(o.backoff.Next(firstRetry, slowestRetry))
	}
}

func (o *output) install(ctx context.Context, content []byte) error {
	target := o.config.Target
	if resolved, err := filepath.EvalSymlinks(target); err == nil {
		target = resolved // replace what a link points to, not the link
	}
	old, err := readUpTo(target, len(content)+1)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return proc.Explain(err)
	}
	if err != nil || !bytes.Equal(old, content) {
		if err := o.swap(ctx, target, content); err != nil {
			return err
		}
		o.log.Info("template written", "file", o.config.Target)
	}
	if !o.notifyOwed {
		return nil
	}
	if len(o.config.Notify) > 0 {
		if _, err := proc.Run(ctx, proc.Spec{Command: o.config.Notify, Timeout: commandTimeout}); err != nil {
			return fmt.Errorf("notify: %w", err)
		}
	}
	o.notifyOwed = false
	return statefile.Remove(o.marker)
}

// swap validates content and puts it in target's place.
func (o *output) swap(ctx context.Context, target string, content []byte) error {
	staged, err := stage(target, content)
	if err != nil {
		return proc.Explain(err)
	}
	defer os.Remove(staged) // it is gone once renamed
	if len(o.config.Validate) > 0 {
		command := append(slices.Clone(o.config.Validate), staged)
		if said, err := proc.Run(ctx, proc.Spec{Command: command, Timeout: commandTimeout}); err != nil {
			// A validator's last line is often only "errors found".
			if o.err == nil && said != "" {
				o.log.Warn("validate refused the new file", "output", said)
			}
			return fmt.Errorf("validate: %w", err)
		}
	}
	if len(o.config.Notify) > 0 {
		if err := statefile.Write(o.marker, []byte(`{"v":1}`)); err != nil {
			o.log.Warn("cannot record that notify is owed", "why", err)
		}
	}
	if err := os.Rename(staged, target); err != nil {
		return proc.Explain(err)
	}
	o.notifyOwed = len(o.config.Notify) > 0
	return nil
}
