package api

import "time"

// RestartRequest asks this node to run the program and the file that are now on disk.
type RestartRequest struct {
	Force bool `json:"force,omitempty"` // as for a reload
}

// Restarting is the old daemon's last word.
type Restarting struct {
	From    string    `json:"from"`           // its version
	Started time.Time `json:"started"`        // when it did
	Socket  string    `json:"control_socket"` // the new daemon's
	// Handover says why the VIPs cannot stay, if they cannot.
	Handover string       `json:"handover,omitempty"`
	Changes  List[Change] `json:"changes"`
	Trial
}

// Running describes a daemon that the cluster can count on again.
type Running struct {
	Version string `json:"version"`
	InPlace bool   `json:"in_place"` // it has gone on where the last one stopped
}

// Restarted is the result of vipctl restart.
type Restarted struct {
	Done
	From     string       `json:"from"`
	To       string       `json:"to"`
	InPlace  bool         `json:"in_place"`
	Handover string       `json:"handover,omitempty"`
	Changes  List[Change] `json:"changes"`
	Trial
}
