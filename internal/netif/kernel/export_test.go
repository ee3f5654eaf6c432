package kernel

import (
	"fmt"
	"net"

	"golang.org/x/sys/unix"
)

func (r *Remote) MarkText() string { return fmt.Sprint(r.mark) }

// RepeatUnread sends the last questions again, and leaves their replies on the socket.
func (n *NFT) RepeatUnread() error {
	_, err := unix.Write(n.questions.fd, n.questions.out)
	return err
}

// Forge sends the next command from a socket of its own.
func (r *Remote) Forge(c Command, link string, to net.HardwareAddr, marked bool) error {
	l, err := net.InterfaceByName(link)
	if err != nil {
		return err
	}
	other, err := OpenControl(nil)
	if err != nil {
		return err
	}
	defer other.Close()
	if marked {
		if err := unix.SetsockoptInt(other.fd, unix.SOL_SOCKET, unix.SO_MARK, int(r.mark)); err != nil {
			return err
		}
	}
	address, packet := &unix.SockaddrLinklayer{Protocol: r.destination().Protocol, Ifindex: l.Index, Halen: 6}, r.encode(c, r.turn)
	copy(address.Addr[:], to)
	return unix.Sendto(other.fd, packet[:], 0, address)
}
