package api

// Op is one command of the control socket: a POST to the path, with Req and
// Res as JSON. Client and server both go by these, so they cannot disagree.
type Op[Req, Res any] struct {
	Path string
}

// The commands.
var (
	OpStatus  = Op[None, *Status]{"/v1/status"}
	OpHistory = Op[HistoryRequest, History]{"/v1/history"}
	OpCanStop = Op[NodeRequest, Stoppable]{"/v1/can-stop"}

	OpMove      = Op[MoveRequest, Moved]{"/v1/move"}
	OpDrain     = Op[DrainRequest, Drained]{"/v1/drain"}
	OpResume    = Op[NodeRequest, Moves]{"/v1/resume"}
	OpRebalance = Op[None, Moves]{"/v1/rebalance"}
	OpTakeover  = Op[TakeoverRequest, Moved]{"/v1/takeover"}

	OpReload     = Op[ReloadRequest, Reloaded]{"/v1/reload"}
	OpRestart    = Op[RestartRequest, Restarting]{"/v1/restart"}
	OpRestarted  = Op[None, Running]{"/v1/restarted"}
	OpDoctor     = Op[None, Diagnosis]{"/v1/doctor"}
	OpForgetNode = Op[NodeRequest, Forgotten]{"/v1/node/forget"}

	OpBackup  = Op[None, Backup]{"/v1/backup"}
	OpRestore = Op[RestoreRequest, Restored]{"/v1/restore"}

	OpEtcdMembers      = Op[None, EtcdMembers]{"/v1/etcd/list"}
	OpAddEtcdMember    = Op[NodeRequest, Done]{"/v1/etcd/add"}
	OpRemoveEtcdMember = Op[NodeRequest, Done]{"/v1/etcd/remove"}
	OpRecoverEtcd      = Op[None, Done]{"/v1/etcd/recover"}

	OpAddServer    = Op[AddServerRequest, Done]{"/v1/server/add"}
	OpRemoveServer = Op[ServerRequest, Done]{"/v1/server/remove"}
	OpDrainServer  = Op[ServerRequest, Done]{"/v1/server/drain"}
	OpResumeServer = Op[ServerRequest, Done]{"/v1/server/resume"}

	OpAddVIP    = Op[AddVIPRequest, AddedVIP]{"/v1/vip/add"}
	OpRemoveVIP = Op[VIPRequest, Done]{"/v1/vip/remove"}
	OpPools     = Op[None, Pools]{"/v1/pool/list"}
)

// TimeoutHeader carries the time that the client will wait, as a Go duration.
// The daemon gives up a little sooner, so that its reason reaches the caller.
const TimeoutHeader = "Vipd-Timeout"

// SudoUserHeader names the person behind sudo, escaped as in a URL's query. The
// daemon's sandbox hides other users' processes, so it cannot look for itself.
// It is no field of a request, because older daemons refuse unknown fields.
const SudoUserHeader = "Vipd-Sudo-User"

// Error is the daemon's word that a command failed or was refused.
type Error struct {
	Message string `json:"error"`
	Unknown bool   `json:"-"` // the daemon has no such command
}

func (e *Error) Error() string { return e.Message }
