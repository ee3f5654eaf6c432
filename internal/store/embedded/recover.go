package embedded

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	"go.etcd.io/etcd/client/pkg/v3/types"
	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"
	"go.etcd.io/etcd/server/v3/lease"
	"go.etcd.io/etcd/server/v3/storage/backend"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"go.etcd.io/etcd/server/v3/storage/schema"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.etcd.io/etcd/server/v3/storage/wal/walpb"
	"go.etcd.io/raft/v3/raftpb"
	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	"github.com/vipd-project/vipd/internal/record"
	"github.com/vipd-project/vipd/internal/sys/statefile"
)

// recoverAlone replaces the member's data with a new cluster that has the same
// records and no other member. etcd's own way of forcing one keeps the cluster's
// id, so that neither raft nor a node could tell the old members from the new.
func (m *runner) recoverAlone() error {
	dir := m.opts.Dir
	if !hasDatabase(dir) {
		return errors.New("this member has no records; run it on one that has")
	}
	if err := checkDatabase(dir); err != nil {
		return err
	}
	old := clusterOf(dir)
	if old == 0 && !m.alone() {
		return fmt.Errorf("the log in %s does not say which cluster it is of, so the other members could not be told to stand down; run it on another member", datadir.ToWALDir(dir))
	}

	// The old data stays in place until the new is whole.
	next := filepath.Join(dir, "recovering")
	if err := os.RemoveAll(next); err != nil {
		return err
	}
	defer os.RemoveAll(next)
	if err := copyFile(datadir.ToBackendFileName(dir), datadir.ToBackendFileName(next)); err != nil {
		return err
	}
	if err := m.refound(next); err != nil {
		return err
	}
	if !m.alone() {
		if err := m.addReplaced(old); err != nil {
			return err
		}
	}
	if err := setAside(dir); err != nil {
		return err
	}
	return errors.Join(os.Rename(datadir.ToMemberDir(next), datadir.ToMemberDir(dir)), statefile.SyncDir(dir))
}

// refound turns a directory that has only a database into a cluster of one.
func (m *runner) refound(dir string) error {
	log, url := zap.NewNop(), aloneURL
	if !m.alone() {
		url = PeerURL(m.opts.Members[m.opts.Name])
	}
	urls, err := types.NewURLs([]string{url})
	if err != nil {
		return err
	}
	cluster, err := membership.NewClusterFromURLsMap(log, rand.Text(), types.URLsMap{m.opts.Name: urls})
	if err != nil {
		return err
	}
	self := cluster.Members()[0]

	db := backend.NewDefaultBackend(log, datadir.ToBackendFileName(dir))
	index, term := schema.ReadConsistentIndex(db.ReadTx())
	if index == 0 {
		return errors.Join(errors.New("this member has no records; run it on one that has"), db.Close())
	}
	members := schema.NewMembershipBackend(log, db)
	if err := errors.Join(endSessions(db, m.opts.Prefix), members.TrimMembershipFromBackend()); err != nil {
		return errors.Join(err, db.Close())
	}
	voters := &raftpb.ConfState{Voters: []uint64{uint64(self.ID)}}
	tx := db.BatchTx()
	tx.LockOutsideApply()
	for _, bucket := range []backend.Bucket{schema.Lease, schema.Alarm} {
		tx.UnsafeDeleteBucket(bucket)
		tx.UnsafeCreateBucket(bucket)
	}
	schema.MustUnsafeSaveConfStateToBackend(log, tx, voters)
	tx.Unlock()
	members.MustSaveMemberToBackend(self)
	if err := db.Close(); err != nil {
		return err
	}

	// The log begins at a snapshot, so a member that joins is sent the database.
	ids, err := proto.Marshal(&pb.Metadata{NodeID: new(uint64(self.ID)), ClusterID: new(uint64(cluster.ID()))})
	if err != nil {
		return err
	}
	w, err := wal.Create(log, datadir.ToWALDir(dir), ids)
	if err != nil {
		return err
	}
	return errors.Join(
		w.SaveSnapshot(&walpb.Snapshot{Index: &index, Term: &term, ConfState: voters}),
		w.Save(&raftpb.HardState{Term: &term, Commit: &index}, nil),
		w.Close(), statefile.SyncDir(datadir.ToSnapDir(dir)))
}

// endSessions drops whatever has a lease, and so leaves each seat with a holder that is gone.
func endSessions(db backend.Backend, prefix string) error {
	kv := mvcc.NewStore(zap.NewNop(), db, &lease.FakeLessor{}, mvcc.StoreConfig{})
	all, err := kv.Range(context.Background(), []byte{0}, []byte{}, mvcc.RangeOptions{})
	if err != nil {
		return errors.Join(err, kv.Close())
	}
	for _, entry := range all.KVs {
		if entry.Lease != 0 {
			kv.DeleteRange(entry.Key, nil)
		} else if strings.HasPrefix(string(entry.Key), prefix+record.SeatPrefix) {
			if seat := record.Read[record.Seat](record.Entry{Value: entry.Value}); !seat.Foreign() {
				kv.Put(entry.Key, record.Encode(seat.Recovered()), lease.NoLease)
			}
		}
	}
	kv.Commit()
	return kv.Close()
}

// clusterOf returns the id at the head of a member's log, or zero.
func clusterOf(dir string) uint64 {
	segments, _ := filepath.Glob(filepath.Join(datadir.ToWALDir(dir), "*.wal"))
	for _, path := range segments {
		if id := clusterInSegment(path); id != 0 {
			return id
		}
	}
	return 0
}

func clusterInSegment(path string) uint64 {
	f, err := os.Open(path)
	if err != nil {
		return 0
	}
	defer f.Close()
	// Every segment begins with the checksum so far, and then the ids.
	records := wal.NewDecoder(fileutil.NewFileReader(f))
	var sum, head walpb.Record
	var ids pb.Metadata
	if records.Decode(&sum) != nil {
		return 0
	}
	records.UpdateCRC(sum.GetCrc())
	if records.Decode(&head) != nil || head.GetType() != wal.MetadataType || proto.Unmarshal(head.Data, &ids) != nil {
		return 0
	}
	return ids.GetClusterID()
}

func copyFile(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	if err := os.MkdirAll(filepath.Dir(to), 0o700); err != nil {
		return err
	}
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Sync(), target.Close())
}
