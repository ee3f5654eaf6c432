package main

import (
	"bytes"
	"encoding/json"
	"net/http"
	"time"

	"github.com/vipd-project/vipd/test/lab"
)

func init() {
	register(scenario{
		name:  "etcd-key",
		about: "from writing a Patroni-style leader key until the node that it names answers",
		run:   followLeaderKey,
	})
}

const leaderKey = "/service/pg/leader"

func followLeaderKey(t lab.TB) {
	address := lab.NetA.IP4(100)
	c := newCluster(t, 3, vipTable("web", address)+"require = [\"leader\"]\n[check.leader]\netcd_key = \""+leaderKey+"\"\n")
	c.Up()
	w := c.Client.Watch(address)
	var delays samples
	for run := range *runs + 1 {
		leader := c.Nodes[run%len(c.Nodes)].Name
		pauseFor(run, time.Second)()
		written := time.Now()
		putKey(t, c, leaderKey, leader)
		w.WaitFor(leader)
		if run > 0 { // the first is a start, not a move
			delays = append(delays, untilTurn(t, w, written))
		}
	}
	row("vipd, defaults", delays)
	atMost("the worst of those", "%.1f ms", ms(delays.worst()), 50)
}

// putKey writes through etcd's JSON gateway, as Patroni does. Starting etcdctl
// would take longer than what is being measured.
func putKey(t lab.TB, c *lab.Cluster, key, value string) {
	body, _ := json.Marshal(map[string][]byte{"key": []byte(key), "value": []byte(value)})
	response, err := c.Client.HTTPClient().Post(c.Etcd.Endpoints()[0]+"/v3/kv/put", "application/json", bytes.NewReader(body))
	if err != nil {
		t.Fatalf("writing %s: %v", key, err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		t.Fatalf("writing %s: %s", key, response.Status)
	}
}
