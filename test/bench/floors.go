package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc"

	"github.com/vipd-project/vipd/internal/netif/fence"
	"github.com/vipd-project/vipd/internal/sys/clock"
	"github.com/vipd-project/vipd/test/lab"
)

// A floor is what a scenario's work costs with no daemon: the calls alone, in the same lab and run.

// share returns the percent of a core that a CPU clock counts while work runs on h.
func share(h *lab.Host, cpu int32, work func() error) (percent float64) {
	h.Must(func() error {
		var before, after unix.Timespec
		began := time.Now()
		err := errors.Join(unix.ClockGettime(cpu, &before), work(), unix.ClockGettime(cpu, &after))
		percent = 100 * float64(after.Nano()-before.Nano()) / float64(time.Since(began))
		return err
	})
	return percent
}

// threadShare counts work's own thread.
func threadShare(h *lab.Host, work func() error) float64 {
	return share(h, unix.CLOCK_THREAD_CPUTIME_ID, work)
}

const beatEvery = time.Second / 6

// bareBeats has three hosts send six packets a second to each other, and answer them. It returns what
// one uses that does no more, and what one uses that also renews a fence with each beat.
func bareBeats(lan *lab.Segment) (standby, holder float64) {
	numbers := []int{31, 32, 33}
	var hosts []*lab.Host
	for i, number := range numbers {
		hosts = append(hosts, lan.Host(fmt.Sprint("bare", i+1), number))
	}
	var f *fence.Fence
	renew := func() error {
		return f.Sync([]fence.Hold{{Addr: lab.NetA.IP4(100), Until: clock.Now().Add(3 * beatEvery)}})
	}
	hosts[0].Must(func() (err error) { f, err = fence.Open(slog.New(slog.DiscardHandler)); return err })
	defer hosts[0].Must(f.Close)
	hosts[0].Must(renew) // the first attaches its tables

	shares := make([]float64, len(hosts))
	var all sync.WaitGroup
	for i, h := range hosts {
		// The hosts beat in turn, evenly spaced, so that each is woken as often as the others.
		first, others := time.Now().Add(beatEvery*time.Duration(i+1)/3), slices.Delete(slices.Clone(numbers), i, i+1)
		withBeat := func() error { return nil }
		if i == 0 {
			withBeat = renew
		}
		all.Go(func() { shares[i] = threadShare(h, func() error { return beat(first, others, withBeat) }) })
	}
	all.Wait()
	return slices.Max(shares[1:]), shares[0]
}

// bareEtcd returns what this whole process uses while etcd's own client keeps a lease of 5 s and reads once a second.
func bareEtcd(t lab.TB, h *lab.Host, etcd *lab.Etcd) float64 {
	client := etcd.Client(h, grpc.WithStaticStreamWindowSize(1<<20), grpc.WithStaticConnWindowSize(1<<20)) // as vipd does, to spare pings
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), *idleFor+time.Minute)
	defer cancel()
	if _, err := concurrency.NewSession(client, concurrency.WithTTL(5), concurrency.WithContext(ctx)); err != nil {
		t.Fatalf("opening a session: %v", err)
	}
	runtime.GC() // the lab's garbage is not the client's
	return share(h, unix.CLOCK_PROCESS_CPUTIME_ID, func() error {
		var reading errgroup.Group // this goroutine is tied to its thread, and so costs more to wake
		reading.Go(func() (err error) {
			for left := *idleFor; left > 0 && err == nil; left -= time.Second {
				_, err = client.Get(ctx, "/vipd/", clientv3.WithLastRev()...)
				time.Sleep(time.Second)
			}
			return err
		})
		return reading.Wait()
	})
}

func beat(first time.Time, others []int, renew func() error) error {
	const port, question, answer = 9475, 0, 1
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	err = unix.Bind(fd, &unix.SockaddrInet4{Port: port})
	packet := make([]byte, 100)
	for due, end := first, first.Add(*idleFor); err == nil && due.Before(end); {
		wait := unix.NsecToTimespec(int64(max(0, time.Until(due))))
		if ready, _ := unix.Ppoll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, &wait, nil); ready > 0 {
			var from unix.Sockaddr
			if _, from, err = unix.Recvfrom(fd, packet, 0); err == nil && packet[0] == question {
				packet[0] = answer
				err = unix.Sendto(fd, packet, 0, from)
			}
		} else if !time.Now().Before(due) {
			packet[0], due = question, due.Add(beatEvery)
			for _, number := range others {
				err = errors.Join(err, unix.Sendto(fd, packet, 0, &unix.SockaddrInet4{Addr: lab.NetA.IP4(number).As4(), Port: port}))
			}
			err = errors.Join(err, renew())
		}
	}
	return err
}

// bareChecks connects to each server once a second, in groups, and resets the connection as a check does.
func bareChecks(servers []netip.AddrPort) error {
	const groups = 50
	due := time.Now()
	for range *idleFor / time.Second {
		for group := range slices.Chunk(servers, len(servers)/groups) {
			for _, s := range group {
				fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
				if err == nil {
					err = errors.Join(
						unix.SetsockoptLinger(fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1}),
						unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_QUICKACK, 0),
						unix.Connect(fd, &unix.SockaddrInet4{Addr: s.Addr().As4(), Port: int(s.Port())}),
						unix.Close(fd))
				}
				if err != nil {
					return err
				}
			}
			due = due.Add(time.Second / groups)
			time.Sleep(time.Until(due))
		}
	}
	return nil
}

// bareMoves times the adding of addresses to one host while another removes them. Nothing is elected, fenced or announced.
func bareMoves(t lab.TB, lan *lab.Segment, addresses []netip.Addr) (took samples) {
	from, to := lan.Host("bare1", 31), lan.Host("bare2", 32)
	change := func(h *lab.Host, kind int) (d time.Duration) {
		if err := h.Do(func() (err error) { d, err = changeAddresses(h.Eth0().Name, kind, addresses, 0); return err }); err != nil {
			t.Errorf("changing the addresses of %s: %v", h, err)
		}
		return d
	}
	change(from, unix.RTM_NEWADDR)
	for range *runs {
		time.Sleep(calm)
		var removing sync.WaitGroup
		removing.Go(func() { change(from, unix.RTM_DELADDR) })
		took = append(took, change(to, unix.RTM_NEWADDR))
		removing.Wait()
		from, to = to, from
	}
	return took
}

// changeAddresses adds or removes addresses, and returns how long that took. With no lifetime they last for ever.
func changeAddresses(link string, kind int, addresses []netip.Addr, lifetime time.Duration) (time.Duration, error) {
	l, err := netlink.LinkByName(link)
	if err != nil {
		return 0, err
	}
	var requests [][]byte
	for _, a := range addresses {
		info := nl.NewIfAddrmsg(nl.GetIPFamily(a.AsSlice()))
		info.Index, info.Prefixlen, info.Flags = uint32(l.Attrs().Index), uint8(a.BitLen()), unix.IFA_F_NODAD
		request := nl.NewNetlinkRequest(kind, 0)
		request.AddData(info)
		request.AddData(nl.NewRtAttr(unix.IFA_LOCAL, a.AsSlice()))
		request.AddData(nl.NewRtAttr(unix.IFA_FLAGS, nl.Uint32Attr(unix.IFA_F_NODAD|unix.IFA_F_NOPREFIXROUTE)))
		if lifetime > 0 {
			times := nl.IfaCacheInfo{IfaCacheinfo: unix.IfaCacheinfo{Valid: uint32(lifetime.Seconds())}}
			request.AddData(nl.NewRtAttr(unix.IFA_CACHEINFO, times.Serialize()))
		}
		requests = append(requests, request.Serialize())
	}
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_ROUTE)
	if err != nil {
		return 0, err
	}
	defer unix.Close(fd)
	began := time.Now()
	for _, request := range requests {
		if _, err = unix.Write(fd, request); err != nil {
			return 0, err
		}
	}
	took := time.Since(began)
	if _, silent := unix.Read(fd, make([]byte, 1)); !errors.Is(silent, unix.EAGAIN) { // only a refusal is answered
		return 0, errors.New("the kernel refused one")
	}
	return took, nil
}
