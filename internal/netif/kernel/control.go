package kernel

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"
	"unsafe"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

// A transaction waits for every other program's, restarts every reader of the
// ruleset and is audited. A rule that changes a set does none of that, so what
// changes often is changed by commands: packets that we send ourselves on lo.
//
// A command is known by its mark, which takes a capability to set and cannot
// come from outside. It carries a turn, is obeyed only while the set "turn" has
// that turn, and then replaces it with the next. So commands are obeyed once and
// in order, however often and late they arrive, and reading the set, which takes
// no lock, shows how far they have got.

// Where a command has its fields. The turns are in the place of the two
// addresses, because nft can read back a lookup only of a field with a type.
const (
	codeOffset     = 28 // past an IPv4 header, and past an ARP packet
	argumentOffset = 32
	commandSize    = argumentOffset + 16
)

// Where ARP keeps its IPv4 addresses (RFC 826), and its hooks.
const (
	ARPSender = 14
	ARPTarget = 24
	ARPIn     = 0
	ARPOut    = 1
)

// LoopbackIndex is the same in every network namespace.
const LoopbackIndex = 1

// PriorityFirst sees a packet before defragmenting, NAT, IPVS and any firewall do.
const PriorityFirst = -450

// The kernel almost always obeys within the write. Under load it may do so
// later, or drop the packet; these make about a quarter of a second.
const (
	firstWait, longestWait = 100 * time.Microsecond, 16 * time.Millisecond
	sendAttempts           = 24
)

// SetSize leaves room for the removed elements that count until they are collected.
const SetSize = 1 << 20

// Control is the socket that commands leave by.
type Control struct {
	nft  *NFT
	fd   int
	mark uint32
}

// OpenControl returns a Control for tables that n writes.
func OpenControl(n *NFT) (*Control, error) {
	fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, fmt.Errorf("opening a packet socket: %w", err)
	}
	return &Control{nft: n, fd: fd}, nil
}

func (c *Control) Close() error {
	fd := c.fd
	c.fd = -1
	return unix.Close(fd)
}

// A Remote commands one table, of the family inet, arp or netdev.
type Remote struct {
	*Control
	table *nftables.Table
	mark  uint32
	turns *nftables.Set
	turn  uint32
	codes Code
}

// A Code names one thing that a table can be told to do.
type Code uint16

// A Command is a code, and up to 16 bytes that its rule reads with [Argument].
type Command struct {
	Code     Code
	Argument []byte
}

// Argument puts the first size bytes of a command's argument into register 1.
func Argument(size uint32) []expr.Any { return loadHeader(argumentOffset, size) }

// Install queues what t needs to take commands. No earlier table will take them.
func (c *Control) Install(t *nftables.Table) *Remote {
	var mark [4]byte
	_, _ = rand.Read(mark[:]) // never fails
	r := &Remote{Control: c, table: t, mark: binary.NativeEndian.Uint32(mark[:]) | 1, turns: DynamicSet(t, "turn", nftables.TypeIPAddr)}
	n, control, commands, done := c.nft, r.chain("control"), r.chain("commands"), r.chain("done")
	n.AddSet(r.turns)
	n.AddElements(r.turns, nftables.SetElement{Key: turnKey(r.turn)})
	n.AddChain(control)
	n.AddChain(commands)
	n.AddChain(done)
	turn, next := r.turnOffsets()
	n.AddRule(control, IPv4.LoadIn(t, turn), Lookup(r.turns), Verdict(expr.VerdictJump, commands.Name))
	n.AddRule(control, Verdict(expr.VerdictDrop, ""))
	n.AddRule(done, IPv4.LoadIn(t, next), Add(r.turns), IPv4.Load(turn), Delete(r.turns))
	return r
}

func (r *Remote) chain(name string) *nftables.Chain {
	return &nftables.Chain{Table: r.table, Name: name}
}

func (r *Remote) isARP() bool { return r.table.Family == nftables.TableFamilyARP }

func (r *Remote) turnOffsets() (turn, next uint32) {
	if r.isARP() {
		return ARPSender, ARPTarget
	}
	return IPv4.Source, IPv4.Destination
}

// turnKey is a loopback address, so that a command that finds no table goes nowhere.
func turnKey(turn uint32) []byte { return []byte{127, byte(turn >> 16), byte(turn >> 8), byte(turn)} }

// Define queues the rule for a new command, which counts as obeyed if it runs to its end.
func (r *Remote) Define(parts ...[]expr.Any) Code {
	r.codes++
	r.nft.AddRule(r.chain("commands"), loadHeader(codeOffset, 2), Equals(binary.BigEndian.AppendUint16(nil, uint16(r.codes))...),
		slices.Concat(parts...), Verdict(expr.VerdictGoto, "done"))
	return r.codes
}

// Listen queues the base chain by which commands come in, and returns it for other rules to share.
func (r *Remote) Listen() *nftables.Chain {
	chain := BaseChain(r.table, "prerouting", unix.NF_INET_PRE_ROUTING, PriorityFirst)
	if r.isARP() {
		chain = BaseChain(r.table, "input", ARPIn, PriorityFirst)
	} else if r.table.Family == nftables.TableFamilyNetdev {
		chain = IngressChain(r.table, "lo")
	}
	r.nft.AddChain(chain)
	r.nft.AddRule(chain,
		MatchMeta(expr.MetaKeyMARK, expr.CmpOpEq, binary.NativeEndian.AppendUint32(nil, r.mark)...),
		MatchMeta(expr.MetaKeyIIF, expr.CmpOpEq, binary.NativeEndian.AppendUint32(nil, LoopbackIndex)...),
		Verdict(expr.VerdictGoto, "control"))
	return chain
}

// Do returns once the commands have been obeyed. After an error one may yet be,
// and the table is of no more use.
func (r *Remote) Do(commands ...Command) error {
	for some := range slices.Chunk(commands, BatchMessages) {
		if err := r.deliver(some); err != nil {
			return fmt.Errorf("commanding nftables by way of lo: %w", err)
		}
	}
	return nil
}

func (r *Remote) deliver(commands []Command) error {
	end, wait := r.turn+uint32(len(commands)), firstWait
	var sendErr error
	for range sendAttempts {
		sendErr = r.send(commands[len(commands)-int(end-r.turn):])
		if has, err := r.nft.Has(r.turns, turnKey(end)); err != nil || has[0] {
			r.turn = end
			return err
		}
		if err := r.findTurn(end); err != nil || r.turn == end {
			return err
		}
		time.Sleep(wait)
		wait = min(2*wait, longestWait)
	}
	if errors.Is(sendErr, unix.ENETDOWN) {
		return errors.New("link lo is down")
	}
	return errors.Join(errors.New("no packet gets through"), sendErr)
}

// findTurn learns how far the commands have got. Turns only rise, so looking upwards cannot miss.
func (r *Remote) findTurn(end uint32) error {
	var keys [][]byte
	for i := range end - r.turn + 1 {
		keys = append(keys, turnKey(r.turn+i))
	}
	has, err := r.nft.Has(r.turns, keys...)
	i := slices.Index(has, true)
	if err == nil && i < 0 {
		err = ErrChanged
	}
	r.turn += uint32(max(i, 0))
	return err
}

// send cannot block, so like the questions it spares Go's scheduler. One ordinary call would wake its monitor thread at every renewal.
func (r *Remote) send(commands []Command) error {
	if r.Control.mark != r.mark {
		if _, _, errno := unix.RawSyscall6(unix.SYS_SETSOCKOPT, uintptr(r.fd), unix.SOL_SOCKET, unix.SO_MARK, uintptr(unsafe.Pointer(&r.mark)), unsafe.Sizeof(r.mark), 0); errno != 0 {
			return errno
		}
		r.Control.mark = r.mark
	}
	to := r.destination()
	for i, c := range commands {
		packet := r.encode(c, r.turn+uint32(i))
		_, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, uintptr(r.fd), uintptr(unsafe.Pointer(&packet)), commandSize, 0, uintptr(unsafe.Pointer(to)), unix.SizeofSockaddrLinklayer)
		if errno != 0 {
			return errno
		}
	}
	return nil
}

func (r *Remote) destination() *unix.RawSockaddrLinklayer {
	protocol := uint16(unix.ETH_P_IP)
	if r.isARP() {
		protocol = unix.ETH_P_ARP
	}
	return &unix.RawSockaddrLinklayer{Family: unix.AF_PACKET, Protocol: binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, protocol)), Ifindex: LoopbackIndex, Halen: 6}
}

// encode uses the numbers that are set aside for experiments: operation 24 of
// ARP (RFC 5494), and protocol 253 of IP (RFC 3692).
func (r *Remote) encode(c Command, turn uint32) (p [commandSize]byte) {
	turnAt, nextAt := r.turnOffsets()
	copy(p[turnAt:], turnKey(turn))
	copy(p[nextAt:], turnKey(turn+1))
	binary.BigEndian.PutUint16(p[codeOffset:], uint16(c.Code))
	copy(p[argumentOffset:], c.Argument)
	if r.isARP() {
		copy(p[:], []byte{0, 1, 8, 0, 6, 4, 0, 24})
		return p
	}
	copy(p[:], []byte{0x45, 0, 0, commandSize, 0, 0, 0, 0, 1, 253})
	var sum uint32
	for i := 0; i < 20; i += 2 {
		sum += uint32(binary.BigEndian.Uint16(p[i:]))
	}
	sum = sum>>16 + sum&0xffff
	binary.BigEndian.PutUint16(p[10:], ^uint16(sum+sum>>16))
	return p
}
