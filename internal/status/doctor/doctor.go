// Package doctor finds what will hurt later. It first gathers facts, from
// inside the daemon so that it meets the same sandbox as hooks do, and then
// applies rules that are pure functions of them. It changes nothing.
package doctor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/diag"
)

// Patient is what the daemon knows already.
type Patient struct {
	Config    *config.Config
	Status    *api.Status
	VIPs      map[string]*config.VIP   // this node's, with those added at run time
	Rebalance map[string]string        // where vipctl rebalance would move VIPs
	Commits   map[string]time.Duration // how long a write takes at each of etcd's endpoints
}

// Examine returns the status's warnings, everything else that it finds, and its
// advice, each with a fix. It reads files and sends probes, so it may take seconds.
func Examine(ctx context.Context, p Patient) api.Diagnosis {
	f := gather(ctx, p)
	return api.Diagnosis{Findings: diagnose(f), Advice: advise(f)}
}

// ClusterWarnings returns the findings that belong in the status too. They
// need nothing from the host.
func ClusterWarnings(cfg *config.Config, status *api.Status) []diag.Warning {
	return apply(&facts{cfg: cfg, status: status}, versionsDiffer, filesDiffer)
}

type rule func(*facts, *report)

func diagnose(f *facts) []diag.Warning {
	return apply(f,
		warnings, etcdThroughVIP, etcdOnVIPNode, slowEtcd, slowDisks, versionsDiffer, filesDiffer, noStandby,
		checksThroughVIP, hiddenFiles, conflicts, networkManagers, otherBFD, kernelSupport, sysctls, replies, certificates, commands, unexamined,
	)
}

func apply(f *facts, rules ...rule) []diag.Warning {
	r := report{seen: map[[2]string]bool{}}
	for _, rule := range rules {
		rule(f, &r)
	}
	return r.findings
}

// report collects findings, each once: some are in the status already.
type report struct {
	findings []diag.Warning
	seen     map[[2]string]bool
}

func (r *report) add(w diag.Warning) {
	if key := [2]string{string(w.Code), w.Message}; !r.seen[key] {
		r.seen[key] = true
		r.findings = append(r.findings, w)
	}
}

func (r *report) found(code diag.Code, fix, format string, args ...any) {
	r.add(diag.Warning{Code: code, Message: fmt.Sprintf(format, args...), Fix: fix})
}

// unexamined keeps a fact that could not be gathered from passing for a good one.
func unexamined(f *facts, r *report) {
	for _, err := range f.gaps {
		r.found(diag.NotExamined, "mend that, and run vipctl doctor again", "could not %v", err)
	}
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// only returns the name if there is just one.
func only(names []string) string {
	if len(names) != 1 {
		return ""
	}
	return names[0]
}

func warnings(f *facts, r *report) {
	for _, w := range f.status.Warnings {
		w.Fix = cmp.Or(w.Fix, w.Code.Fix(), "mend the cause that it names; vipd keeps trying, and its log has more")
		r.add(w)
	}
}
