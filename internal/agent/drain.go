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

func (a *Agent) saveDrain(drain *record.Drain) {
	var err error
	if path := drainPath(a.file.StateDir); drain == nil {
		a.log.Info("resumed")
		err = statefile.Remove(path)
	} else {
		var by []any
		if drain.By != "" { // the first release records nobody
			by = []any{"by", drain.By}
		}
		a.log.Info("drained", by...)
		err = statefile.Write(path, record.Encode(*drain))
	}
	if err != nil {
		a.log.Warn("cannot note the drain in the state directory", "err", err)
	}
}
