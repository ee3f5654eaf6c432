package notify

import (
	"context"
	"log/slog"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/diag"
	"github.com/vipd-project/vipd/internal/sys/wake"
)

// A burst of changes ends after gatherQuiet without one, or after gatherLimit.
const (
	gatherQuiet = 200 * time.Millisecond
	gatherLimit = time.Second
)

// Templates keeps rendered files in step with the cluster.
type Templates struct {
	log      *slog.Logger
	stateDir string
	outputs  map[string]*output // Run's own

	want     wake.Value[wanted]
	problems wake.Value[[]diag.Warning]
}

type wanted struct {
	templates map[string]*config.Template
	data      Data
	partial   bool
}

// NewTemplates returns Templates with nothing to render.
func NewTemplates(log *slog.Logger, stateDir string) *Templates {
	return &Templates{log: log, stateDir: stateDir}
}

// Set asks for these templates to be rendered over data. It never blocks, and
// the caller changes neither argument afterwards. Sources are read again each
// time. Make the first call only once etcd has been listed and the servers'
// first results are in, or a restart would write a file with no healthy server.
func (t *Templates) Set(templates map[string]*config.Template, data Data) {
	t.want.Set(wanted{templates: templates, data: data})
}

// SetPartial is Set for data that lacks what etcd holds. It makes the files that
// are missing, and leaves those from an earlier run, which knew more.
func (t *Templates) SetPartial(templates map[string]*config.Template, data Data) {
	t.want.Set(wanted{templates: templates, data: data, partial: true})
}

// Warnings lists what went wrong in the last render.
func (t *Templates) Warnings() []diag.Warning { return slices.Clone(t.problems.Get()) }

// Run renders until ctx ends. It leaves the files in place.
func (t *Templates) Run(ctx context.Context) error {
	var retry <-chan time.Time
	for {
		select {
		case <-ctx.Done():
		case <-retry:
		case <-t.want.Changed():
			gather(ctx, t.want.Changed())
		}
		if ctx.Err() != nil {
			return nil
		}
		retry = nil
		if at := t.renderAll(ctx); !at.IsZero() {
			retry = time.After(time.Until(at))
		}
	}
}

// gather waits for a burst of wake-ups to end.
func gather(ctx context.Context, wake <-chan struct{}) {
	limit := time.After(gatherLimit)
	for {
		select {
		case <-wake:
			continue
		case <-time.After(gatherQuiet):
		case <-limit:
		case <-ctx.Done():
		}
		return
	}
}

// renderAll updates every file, and returns when the first failure is due to
// be tried again, or the zero time if there was none.
func (t *Templates) renderAll(ctx context.Context) (retryAt time.Time) {
	want := t.want.Get()

	var problems []diag.Warning
	data, refused := want.data.prepared()
	if len(refused) > 0 && len(want.templates) > 0 {
		problems = append(problems, diag.Warning{
			Code:    diag.TemplateValue,
			Message: "left out of templates for not being plain words: " + strings.Join(refused[:min(len(refused), 5)], ", "),
		})
	}
	outputs := make(map[string]*output, len(want.templates))
	for _, name := range slices.Sorted(maps.Keys(want.templates)) {
		o := t.output(name, want.templates[name])
		outputs[name] = o
		if want.partial && o.inherited {
			continue
		}
		if o.update(ctx, data); o.err == nil {
			continue
		}
		problems = append(problems, diag.Warning{Code: diag.TemplateFailed, Message: "template " + name + ": " + o.err.Error()})
		if retryAt.IsZero() || o.retryAt.Before(retryAt) {
			retryAt = o.retryAt
		}
	}
	t.outputs = outputs

	t.problems.Set(problems)
	return retryAt
}

func (t *Templates) output(name string, want *config.Template) *output {
	o := t.outputs[name]
	if o == nil {
		o = &output{log: t.log.With("template", name), marker: filepath.Join(t.stateDir, "notify", url.PathEscape(name)+".json")}
		_, err := os.Stat(o.marker)
		o.notifyOwed = err == nil
		_, err = os.Stat(want.Target)
		o.inherited = err == nil
	}
	if o.config != want {
		o.config, o.failed = want, nil // a reload deserves an attempt at once
	}
	return o
}
