package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"

	"github.com/vipd-project/vipd/internal/sys/testkit"
	"github.com/vipd-project/vipd/test/lab"
)

const webElection = "/vipd/default/campaign/web"

// onlooker follows web's election with nothing but etcd's own client and etcdctl.
type onlooker struct {
	t        *testing.T
	client   *clientv3.Client
	election *concurrency.Election
	observed atomic.Value // the last value from Observe, as a string
	etcdctl  *lab.Process
	wire     *lab.Watch
}

func newOnlooker(t *testing.T, c *lab.Cluster) *onlooker {
	client := c.Etcd.Client(c.Client)
	t.Cleanup(func() { _ = client.Close() })
	session, err := concurrency.NewSession(client)
	testkit.Must(t, err)
	o := &onlooker{
		t: t, client: client, election: concurrency.NewElection(session, webElection), wire: c.Client.Watch(c.LAN.IP4(100)),
		etcdctl: c.Client.Start("etcdctl", "--endpoints", c.Etcd.Endpoints()[0], "--dial-timeout=20s", "elect", "--listen", webElection),
	}
	o.observed.Store("")
	go func() {
		for leader := range o.election.Observe(t.Context()) {
			o.observed.Store(string(leader.Kvs[0].Value))
		}
	}()
	return o
}

// expectLeader waits until Leader, Observe and etcdctl all name a node, and returns its key and its life.
func (o *onlooker) expectLeader(node string) (key, life string) {
	o.t.Helper()
	lab.Eventually(o.t, "the election to name "+node, func() error {
		ctx, cancel := context.WithTimeout(o.t.Context(), lab.Patience)
		defer cancel()
		leader, err := o.election.Leader(ctx)
		if err != nil {
			return err
		}
		value, observed, printed := string(leader.Kvs[0].Value), o.observed.Load(), o.etcdctl.Output()
		var named struct{ Node, Life string }
		testkit.Must(o.t, json.Unmarshal([]byte(value), &named))
		key, life = string(leader.Kvs[0].Key), named.Life
		if named.Node != node || observed != value || !strings.HasSuffix(printed, key+"\n"+value+"\n") {
			return fmt.Errorf("Leader gives %s, Observe gave %s, and etcdctl printed\n%s", value, observed, printed)
		}
		return nil
	})
	return key, life
}

// expectHolder waits until a node answers on the wire and the election names it, in the life that has the seat.
func (o *onlooker) expectHolder(node string) (key string) {
	o.t.Helper()
	o.wire.WaitFor(node)
	lab.Eventually(o.t, "the leader to have the seat", func() error {
		var life string
		key, life = o.expectLeader(node)
		seat, err := o.client.Get(o.t.Context(), "/vipd/default/seat/web")
		if err == nil && !strings.Contains(string(seat.Kvs[0].Value), life) {
			err = fmt.Errorf("it is the life %s, and the seat is %s", life, seat.Kvs[0].Value)
		}
		return err
	})
	return key
}

// expectQueue waits until that many nodes campaign, and returns their names, the leader's first.
func (o *onlooker) expectQueue(length int) (nodes []string) {
	o.t.Helper()
	lab.Eventually(o.t, fmt.Sprint(length, " campaigns"), func() error {
		queue, err := o.client.Get(o.t.Context(), webElection+"/", clientv3.WithPrefix(), clientv3.WithSort(clientv3.SortByCreateRevision, clientv3.SortAscend))
		if err != nil {
			return err
		}
		nodes = nil
		for _, kv := range queue.Kvs {
			var named struct{ Node string }
			testkit.Must(o.t, json.Unmarshal(kv.Value, &named))
			nodes = append(nodes, named.Node)
		}
		if len(nodes) != length {
			return fmt.Errorf("they are %v", nodes)
		}
		return nil
	})
	return nodes
}

const webOnly = "[vip.web]\naddresses = [\"192.0.2.100\"]\n"

// The ttl is long, so that no lease lapses: vipd itself must put the queue right.
func TestStockClientsNameTheHolder(t *testing.T) {
	t.Parallel()
	c := lab.NewCluster(t, lab.ClusterOptions{Config: calmTimers + webOnly, EtcdKeys: fmt.Sprintf("ttl = %q", 2*lab.Patience)})
	c.Etcd.MustCtl("put", "/vipd/default/seat/web", `{"v":1,"holder":"","term":1}`) // or the first holder would wait a ttl
	o := newOnlooker(t, c)

	t.Log("after a start")
	c.Up()
	o.expectHolder(c.Settle("web").Name)

	t.Log("after a move to the last in the queue")
	holder := c.Node(o.expectQueue(3)[2])
	waitEligible(holder, "web", holder.Name)
	holder.MustCtl("move", "web", holder.Name)
	key := o.expectHolder(holder.Name)

	t.Log("after the holder's campaign is deleted, which moves nothing")
	c.Settle("web")
	o.expectQueue(3)
	o.wire.Reset()
	c.Etcd.MustCtl("del", key)
	o.expectHolder(holder.Name)
	o.wire.ExpectUndisturbed()

	t.Log("after kill -9 and a restart, which takes the seat before it has a campaign")
	holder.Daemon.Kill()
	holder.Up()
	holder = c.Settle("web")
	o.expectHolder(holder.Name)

	t.Log("after kill -9")
	holder.Daemon.Kill()
	o.expectHolder(o.wire.WaitMove(holder.Name))

	t.Log("after a power loss")
	c.Up()
	holder = c.Settle("web")
	holder.PowerOff()
	o.expectHolder(o.wire.WaitMove(holder.Name))
}

func TestStockClientsNameThePreferredHolder(t *testing.T) {
	t.Parallel()
	c := calmCluster(t, 3, readyConfig+"prefer = [\"lb3\"]\npreempt_after = \"500ms\"\n")
	o := newOnlooker(t, c)
	setReady(t, true, c.Nodes[:2]...)
	c.Up()
	o.expectHolder(c.Settle("web").Name)
	o.expectQueue(2)

	setReady(t, true, c.Node("lb3"))
	o.expectHolder("lb3")
	expectCtl(t, c.Node("lb3"), 0, "history web", "preferred")
}

// These are two of the cases that docs/holding.md lists.
func TestTheLeaderIsNotAlwaysTheHolder(t *testing.T) {
	t.Parallel()
	c := calmCluster(t, 2, webOnly)
	o := newOnlooker(t, c)
	c.Up()
	holder := c.Settle("web")
	witness := c.Others(holder)[0]
	o.expectHolder(holder.Name)
	late := c.AddNode()
	c.CutPort(peerPort, late.Host) // so that it is no witness
	late.Up()
	o.expectQueue(3)

	t.Log("a holder that has lost its session answers on, and leads again once it has another")
	o.wire.Reset()
	healWitness := c.Cut(witness.Host, c.Etcd.Hosts()...) // or it would withdraw in time
	heal := c.Cut(holder.Host, c.Etcd.Hosts()...)
	o.expectLeader(late.Name)
	o.wire.WaitFor(holder.Name)
	heal()
	o.expectHolder(holder.Name)
	healWitness()
	o.expectQueue(3)
	o.wire.ExpectUndisturbed()

	t.Log("the leader of a stranded VIP does not answer until it is forced to")
	lab.PowerOff(holder.Host, witness.Host)
	late.WaitWarning("stranded")
	o.expectLeader(late.Name)
	o.wire.WaitSilence()
	late.MustCtl("takeover", "--force", "web")
	o.expectHolder(late.Name)
}
