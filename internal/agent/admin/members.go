package admin

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/vipd-project/vipd/internal/api"
	"github.com/vipd-project/vipd/internal/store"
)

func (a *Admin) etcdMembers(ctx context.Context) (list api.EtcdMembers, err error) {
	ctx, cancel := context.WithTimeout(ctx, etcdPatience)
	defer cancel()
	members, err := a.Store.Members(ctx)
	for _, m := range members {
		list.Members = append(list.Members, api.EtcdMember{
			Name: m.Name, ID: strconv.FormatUint(m.ID, 16), Address: m.PeerURL, Started: m.Started, Up: m.Working, Leader: m.Leader, Learner: m.Learner,
		})
	}
	return list, err
}

func (a *Admin) addEtcdMember(ctx context.Context, req api.NodeRequest) error {
	// The file as it is now, so that it makes no difference whether the reload comes first.
	file, err := a.Load()
	if err != nil {
		return err
	}
	if err := a.needMajority(ctx); err != nil {
		return err
	}
	if err = a.Store.AddMember(ctx, req.Node, file.Etcd.Members[req.Node]); errors.Is(err, store.ErrAwaited) {
		return api.ErrUnchanged
	}
	return err
}

func (a *Admin) removeEtcdMember(ctx context.Context, req api.NodeRequest) error {
	if err := a.needMajority(ctx); err != nil {
		return err
	}
	return a.Store.RemoveMember(ctx, req.Node)
}

// needMajority fails early, where a change of members would wait for etcd until the command's time is up.
func (a *Admin) needMajority(ctx context.Context) error {
	if a.Store.Status().Mode != store.ModeEmbedded {
		return store.ErrNotEmbedded
	}
	if _, err := a.etcdMembers(ctx); err != nil {
		return fmt.Errorf("%w; a change of members needs a majority, so if that is lost for good, first run: vipctl etcd recover --force", err)
	}
	return nil
}

func (a *Admin) recoverEtcd(ctx context.Context, _ api.None) error { return a.Store.Recover(ctx) }
