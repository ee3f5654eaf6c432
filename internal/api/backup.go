package api

import "time"

// MaxBackup is the size of the largest file that can be restored.
const MaxBackup = 128 << 20

// Backup is a backup file, which only the daemon understands.
type Backup struct {
	Data []byte `json:"data"`
	Saved
}

// Saved counts what a backup holds.
type Saved struct {
	Done
	VIPs          int `json:"vips"`
	PoolAddresses int `json:"pool_addresses"`
	Servers       int `json:"servers"`
	Drains        int `json:"drains"` // of nodes and of servers
	Moves         int `json:"moves"`
	// Skipped are the records that the daemon cannot read.
	Skipped List[Skipped] `json:"skipped"`
}

// Skipped is a record that a backup or a restore leaves out.
type Skipped struct {
	Key    string `json:"key"`
	Reason string `json:"reason"`
}

// RestoreRequest asks for a backup to be loaded.
type RestoreRequest struct {
	Data        []byte `json:"data"`
	DryRun      bool   `json:"dry_run,omitempty"`
	SkipClashes bool   `json:"skip_clashes,omitempty"`
}

// Limit is the size that the request may have, with Data in base64.
func (RestoreRequest) Limit() int64 { return MaxBackup / 2 * 3 }

// Restored is what a restore changed or, unless Applied, would change.
type Restored struct {
	Done
	Applied bool          `json:"applied"`
	Taken   time.Time     `json:"taken"` // when the backup was
	Changes List[Change]  `json:"changes"`
	Moves   int           `json:"moves"` // added to the history
	Clashes List[Skipped] `json:"clashes"`
}
