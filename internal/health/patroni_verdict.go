package health

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/diag"
)

// patroniAnswer is what Patroni says at /primary, /replica or /read-only. Its status
// alone misleads: it is 200 for whoever has the leader lock, from before the promotion
// until after PostgreSQL has stopped.
type patroniAnswer struct {
	ok bool // the status is 200

	State string
	Role  string
	// Xlog is there if PostgreSQL has just answered a query. Only then is Role
	// PostgreSQL's word, and not what Patroni remembers.
	Xlog    *struct{}
	Started string `json:"postmaster_start_time"`
	Tags    struct{ NoLoadBalance any }
	Patroni struct{ Scope string }
}

func parsePatroni(status int, body []byte) (a patroniAnswer, err error) {
	if status != http.StatusOK && status != http.StatusServiceUnavailable || json.Unmarshal(body, &a) != nil || a.State == "" {
		return a, fmt.Errorf("status %d, and not an answer of Patroni's", status)
	}
	a.ok = status == http.StatusOK
	return a, nil
}

// writable allows for the name that Patroni used before version 4.
func (a patroniAnswer) writable() bool { return a.Role == "primary" || a.Role == "master" }

// judgePatroni returns nil if the member has the role, a verdict if it is known
// not to, and a plain error if the answer settles nothing.
func judgePatroni(check *config.Check, a patroniAnswer) error {
	primary := check.Role == config.RolePrimary
	switch {
	case a.Xlog == nil && a.State == "unknown":
		return errors.New("PostgreSQL does not answer Patroni")
	case a.Xlog == nil:
		return verdict{text: fmt.Sprintf("PostgreSQL's state is %.32q", a.State), imminent: primary && a.ok}
	case primary && a.ok && !a.writable():
		return verdict{text: "it leads, and PostgreSQL is not promoted yet", imminent: true}
	case primary && !a.writable():
		return verdict{text: "it is a replica", code: diag.OtherRole}
	case a.ok:
		return nil
	case primary:
		// So says a Patroni that has just started, or was paused while its lock ran out.
		return verdict{text: "PostgreSQL is writable, but Patroni lacks the leader lock", code: diag.CheckUnconfirmed}
	case check.Role == config.RoleReplica && (a.writable() || a.Role == "standby_leader"):
		return verdict{text: "it is the leader", code: diag.OtherRole}
	case a.writable():
		return errors.New("PostgreSQL is writable, but Patroni lacks the leader lock")
	case a.Tags.NoLoadBalance != nil && a.Tags.NoLoadBalance != false:
		return verdict{text: "it has the tag noloadbalance", code: diag.OtherRole}
	case a.State == "running" && check.MaxLag > 0:
		return errors.New("it lags by more than max_lag")
	}
	return fmt.Errorf("it is not ready for reads, in the state %.32q", a.State)
}
