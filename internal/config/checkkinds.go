package config

import "slices"

// CheckKind is what a check does. Its value is the key in the file.
type CheckKind string

// The kinds of check.
const (
	CheckHTTP    CheckKind = "http"
	CheckTCP     CheckKind = "tcp"
	CheckUDP     CheckKind = "udp"
	CheckDNS     CheckKind = "dns"
	CheckGRPC    CheckKind = "grpc"
	CheckPing    CheckKind = "ping"
	CheckExec    CheckKind = "exec"
	CheckProcess CheckKind = "process"
	CheckFile    CheckKind = "file"
	CheckLink    CheckKind = "link"
	CheckEtcdKey CheckKind = "etcd_key"
	CheckPatroni CheckKind = "patroni"
)

// A checkRow says what one kind of check needs.
type checkRow struct {
	kind            CheckKind
	keys            []string // that not every kind takes
	target, watched bool
}

var checkTable = []checkRow{
	{kind: CheckHTTP, keys: []string{"status", "body", "body_md5", "host", "ca_file", "insecure"}},
	{kind: CheckTCP, target: true},
	{kind: CheckUDP, target: true, keys: []string{"send", "expect"}},
	{kind: CheckDNS, target: true, keys: []string{"query"}},
	{kind: CheckGRPC, target: true, keys: []string{"service", "tls", "host", "ca_file", "insecure"}},
	{kind: CheckPing},
	{kind: CheckExec},
	{kind: CheckProcess},
	{kind: CheckFile, keys: []string{"expect", "reject"}},
	{kind: CheckLink},
	{kind: CheckEtcdKey, watched: true, keys: []string{"equals"}},
	{kind: CheckPatroni, keys: []string{"role", "max_lag", "host", "ca_file", "insecure"}},
}

// CheckKinds lists every kind of check, by its key in the file.
func CheckKinds() (keys []string) {
	for _, row := range checkTable {
		keys = append(keys, string(row.kind))
	}
	return keys
}

// kindsTaking lists the kinds of check that have key among their own.
func kindsTaking(key string) (kinds []string) {
	for _, row := range checkTable {
		if slices.Contains(row.keys, key) {
			kinds = append(kinds, string(row.kind))
		}
	}
	return kinds
}

// HasTarget reports whether the check connects to the host and port in its Target.
func (k CheckKind) HasTarget() bool {
	return slices.ContainsFunc(checkTable, func(row checkRow) bool { return row.kind == k && row.target })
}

// Watched reports whether the check is told of each change instead of polling, and so has no timers.
func (k CheckKind) Watched() bool {
	return slices.ContainsFunc(checkTable, func(row checkRow) bool { return row.kind == k && row.watched })
}
