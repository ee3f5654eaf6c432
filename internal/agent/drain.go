package agent

import (
	"encoding/json"
	"os"
	"path/filepath"

	"github.com/vipd-project/vipd/internal/record"
	"github.com/vipd-project/vipd/internal/sys/statefile"
)

// A copy of this node's drain record lives in the state directory, because an
// anycast VIP starts without etcd and must not come back with a restart.
func drainPath(stateDir string) string { return filepath.Join(stateDir, "drained") }

// loadDrain returns the copy, or nil. A file that cannot be parsed still means drained.
func loadDrain(stateDir string) *record.Drain {
	data, err := os.ReadFile(drainPath(stateDir))
	if err != nil {
		return nil
	}
	drain := new(record.Drain)
	_ = json.Unmarshal(data, drain)
	return drain
}

func saveDrain(stateDir string, drain *record.Drain) error {
	if drain == nil {
		return statefile.Remove(drainPath(stateDir))
	}
	return statefile.Write(drainPath(stateDir), record.Encode(*drain))
}

// observeDrain follows this node's drain record.
func (a *Agent) observeDrain(drain *record.Drain) {
	if (drain == nil) == (a.drain == nil) {
		return
	}
	a.drain = drain
	if drain != nil {
		a.log.Info("drained")
	} else {
		a.log.Info("resumed")
	}
	a.serve()
	if err := saveDrain(a.cfg.StateDir, drain); err != nil {
		a.log.Warn("cannot note the drain in the state directory", "err", err)
	}
}
