package embedded

import (
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/vipd-project/vipd/internal/sys/statefile"
	"github.com/vipd-project/vipd/internal/sys/wake"
)

// A recovery ends one cluster and begins another. The members of the old one may
// come back and be a majority of it, so every member keeps the ids of the clusters
// that have ended, passes them on in its report, and stands down on finding its own.

// recoveryPoll bounds the time with two holders once the two sides meet, and costs little beside raft's heartbeats.
const recoveryPoll = time.Second

type replacedFile struct {
	Version  int      `json:"v"`
	Clusters []uint64 `json:"clusters"`
}

func replacedPath(dir string) string { return filepath.Join(dir, "replaced.json") }

func loadReplaced(dir string) []uint64 {
	var f replacedFile
	data, err := os.ReadFile(replacedPath(dir))
	if err != nil || json.Unmarshal(data, &f) != nil || f.Version != formatVersion {
		return nil
	}
	return f.Clusters
}

// addReplaced records clusters, and tells the daemon, if any is new.
func (m *runner) addReplaced(clusters ...uint64) error {
	known := m.replaced.Get()
	all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(known, clusters))))
	if len(all) == len(known) {
		return nil
	}
	data, err := json.Marshal(replacedFile{formatVersion, all})
	if err := cmp.Or(err, os.MkdirAll(m.opts.Dir, 0o700)); err != nil {
		return err
	}
	if err := statefile.WriteSynced(replacedPath(m.opts.Dir), data, 0o600); err != nil {
		return err
	}
	m.replaced.Set(all)
	m.tell(news{Replaced: all})
	return nil
}

// learnReplaced takes in what the others know, and returns it.
func (m *runner) learnReplaced(reports map[string]report) (clusters []uint64) {
	for _, r := range reports {
		clusters = append(clusters, r.Replaced...)
	}
	if len(clusters) > 0 {
		if err := m.addReplaced(clusters...); err != nil {
			m.log(slog.LevelDebug, "cannot record that etcd was recovered", "err", err.Error()) // the others say it again
		}
	}
	return clusters
}

// watchForRecovery closes replaced once this member's cluster is known to have ended.
func (m *runner) watchForRecovery(ctx context.Context, others *peers, cluster uint64, replaced chan<- struct{}) {
	for ended := m.replaced.Get(); !slices.Contains(ended, cluster); {
		ended = m.learnReplaced(others.ask(ctx))
		if !slices.Contains(ended, cluster) && !wake.Sleep(ctx, recoveryPoll) {
			return
		}
	}
	close(replaced)
}
