package backup

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/record"
	"github.com/vipd-project/vipd/internal/store"
	"github.com/vipd-project/vipd/internal/sys/wake"
)

// By default, etcd takes 128 operations, as many comparisons and 1.5 MiB in a transaction.
const (
	mostPuts  = 100
	mostBytes = 512 << 10
)

var errOutdated = errors.New("etcd did not take a write")

// Restore writes what a backup has and the cluster lacks, or has otherwise. It
// removes nothing, and keeps no state: to run it again is to go on with it.
func (c Commands) Restore(ctx context.Context, req api.RestoreRequest) (result api.Restored, err error) {
	f, err := parse(req.Data)
	if err != nil {
		return result, err
	}
	if here := c.File().Cluster; f.Cluster != here {
		return result, fmt.Errorf(`the backup is of the cluster %s, and this is %s; two clusters must not serve the same addresses. `+
			`If this one replaces it, change "cluster" in the backup and delete the line with "checksum"`, f.Cluster, here)
	}
	result.Taken = f.Taken
	r := restoration{Commands: c, result: &result, listed: map[string]bool{}}
	for err = r.attempt(ctx, f, req); errors.Is(err, errOutdated) && wake.Sleep(ctx, 50*time.Millisecond); {
		err = r.attempt(ctx, f, req)
	}
	if err != nil && r.begun {
		err = fmt.Errorf("the restore stopped part of the way; run it again to finish it: %w", err)
	}
	return result, err
}

// A restoration is one Restore, through all its attempts.
type restoration struct {
	Commands
	result *api.Restored
	listed map[string]bool // the keys that result tells of
	begun  bool            // something may have been written
}

// attempt plans against the cluster as it is now, and carries that out unless the cluster changes.
func (r *restoration) attempt(ctx context.Context, f *file, req api.RestoreRequest) error {
	s, err := r.read(ctx)
	if err != nil {
		return err
	}
	p := makePlan(f, s, r.File())
	r.result.Clashes = p.clashes
	refused := len(p.clashes) > 0 && !req.SkipClashes
	if refused && r.begun {
		return fmt.Errorf("%s has come to clash: %s", p.clashes[0].Key, p.clashes[0].Reason)
	}
	for _, batch := range batches(p.steps) {
		if !refused && !req.DryRun {
			err = r.commit(ctx, s, batch)
		}
		if !errors.Is(err, errRefused) {
			r.list(batch)
		}
		if err != nil {
			return err
		}
	}
	r.result.Applied = !refused && !req.DryRun
	r.result.Changed = r.result.Applied && len(r.result.Changes)+r.result.Moves > 0
	return nil
}

func (r *restoration) list(batch []put) {
	for _, p := range batch {
		switch {
		case r.listed[p.Key]:
		case strings.HasPrefix(p.Key, record.HistoryPrefix):
			r.result.Moves++
		default:
			r.result.Changes = append(r.result.Changes, p.Change)
		}
		r.listed[p.Key] = true
	}
}

// batches packs steps into transactions.
func batches(steps [][]put) (all [][]put) {
	size := 0
	for _, step := range steps {
		more := 0
		for _, p := range step {
			more += len(p.value)
		}
		if len(all) == 0 || len(all[len(all)-1])+len(step) > mostPuts || size+more > mostBytes {
			all, size = append(all, nil), 0
		}
		all[len(all)-1], size = append(all[len(all)-1], step...), size+more
	}
	return all
}

// errRefused is errOutdated for a transaction that is known to have changed nothing.
var errRefused = fmt.Errorf("%w, because the records keep changing", errOutdated)

// commit writes a batch if its keys are as they were read, and nobody else has handed out an address.
func (r *restoration) commit(ctx context.Context, s *state, batch []put) error {
	ctx, cancel := context.WithTimeout(ctx, etcdPatience)
	defer cancel()
	var compares []clientv3.Cmp
	var ops []clientv3.Op
	for _, prefix := range []string{record.VIPPrefix, record.BindingPrefix} {
		compares = append(compares, clientv3.Compare(clientv3.ModRevision(r.Store.Prefix()+prefix), "<", s.revision+1).WithPrefix())
	}
	for _, p := range batch {
		key := r.Store.Prefix() + p.Key
		compares = append(compares, clientv3.Compare(clientv3.ModRevision(key), "=", s.entries[p.Key].Modified))
		ops = append(ops, clientv3.OpPut(key, string(p.value)))
	}
	reply, err := r.Store.Client().Txn(ctx).If(compares...).Then(ops...).Commit()
	if err == nil && !reply.Succeeded {
		return errRefused
	}
	switch r.begun = true; {
	case store.MayHaveHappened(err):
		return fmt.Errorf("%w: %w", errOutdated, r.Store.Explain(err))
	case err != nil:
		return r.Store.Explain(err)
	}
	s.revision = reply.Header.Revision
	return nil
}
