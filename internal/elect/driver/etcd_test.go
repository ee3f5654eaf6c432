package driver

import (
	"log/slog"
	"testing"

	"github.com/vipd-project/vipd/internal/elect"
	"github.com/vipd-project/vipd/internal/record"
	"github.com/vipd-project/vipd/internal/store/storetest"
	"github.com/vipd-project/vipd/internal/sys/testkit"
)

func TestASeatIsReadAndComparedByItsValueToo(t *testing.T) {
	const key = record.SeatPrefix + "web"
	etcd := NewEtcd(storetest.New(t), long, slog.New(slog.DiscardHandler))
	write := func(compares ...elect.Compare) elect.Outcome {
		return etcd.Commit(t.Context(), []elect.Write{{If: compares, Ops: []elect.Op{{Key: key, Value: []byte("ours")}}}})[0]
	}
	write()
	read, err := etcd.Read(t.Context())
	if testkit.Must(t, err); read.Seat != "web" || read.SeatValue != "ours" {
		t.Fatalf("read %+v", read)
	}
	revision := elect.Compare{Key: key, Revision: read.SeatRevision}
	if got := write(revision, elect.Compare{Key: key, Value: "theirs"}); got != elect.Refused {
		t.Errorf("over another value the outcome is %v", got)
	}
	if got := write(revision, elect.Compare{Key: key, Value: "ours"}); got != elect.Committed {
		t.Errorf("over the same value the outcome is %v", got)
	}
}
