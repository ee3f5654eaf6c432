package registry

import (
	"context"
	"net/netip"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/record"
)

// ServerID names one real server of one service.
type ServerID struct {
	Service string
	Address netip.AddrPort
	// PortImplied says that the port is the service's only one, so that a
	// record without a port means this server too.
	PortImplied bool
}

// serverKeys returns the keys that mean a server, the one to write first.
func (r *Registry) serverKeys(id ServerID, suffix string) []string {
	key := func(name string) string { return r.key(record.ServerPrefix, id.Service+"/"+name+suffix) }
	if id.PortImplied {
		return []string{key(ServerName(id.Address)), key(id.Address.Addr().String())}
	}
	return []string{key(ServerName(id.Address))}
}

func deletions(keys ...string) (ops []clientv3.Op) {
	for _, key := range keys {
		ops = append(ops, clientv3.OpDelete(key))
	}
	return ops
}

// ReadServers returns a service's records as they are now, which the followed
// ones may not be.
func (r *Registry) ReadServers(ctx context.Context, service string) (*Servers, error) {
	u, err := r.list(ctx, record.ServerPrefix+service+"/")
	if err != nil {
		return nil, err
	}
	var records ServerRecords
	records.Apply(u)
	return records.Servers(), nil
}

// PutServer adds a server or changes it. Its address is that of id.
func (r *Registry) PutServer(ctx context.Context, id ServerID, s config.Server) error {
	s.Address = id.Address
	if err := checkServer(s); err != nil {
		return err
	}
	keys := r.serverKeys(id, "")
	value := record.Encode(record.Server{Weight: s.Weight, Backup: s.Backup, MaxConnections: s.MaxConnections})
	return r.store.Commit(ctx, append(deletions(keys[1:]...), clientv3.OpPut(keys[0], string(value)))...)
}

// DeleteServer removes a server's record and its drain.
func (r *Registry) DeleteServer(ctx context.Context, id ServerID) error {
	return r.store.Commit(ctx, deletions(append(r.serverKeys(id, ""), r.serverKeys(id, DrainSuffix)...)...)...)
}

// SetServerDrained drains a server or resumes it.
func (r *Registry) SetServerDrained(ctx context.Context, id ServerID, drained bool) error {
	keys := r.serverKeys(id, DrainSuffix)
	if !drained {
		return r.store.Commit(ctx, deletions(keys...)...)
	}
	return r.store.Commit(ctx, clientv3.OpPut(keys[0], string(record.Encode(record.Stored{}))))
}
