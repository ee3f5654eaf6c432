package lab

import (
	"fmt"
	"io"
	"net"
	"net/mail"
	"net/textproto"
	"os"
	"strings"
)

// TakeMail runs a mail server on a host's port 2525. Each message is a line in the file "calls" of the node that sent it,
// with HOST for the machine's own name.
func (c *Cluster) TakeMail(server *Host) {
	name := strings.TrimSpace(c.Client.Run("sh", "-c", "hostname -f || uname -n"))
	listener := server.Listen(":2525")
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go receiveMail(conn, func(summary string) {
				for _, n := range c.Nodes {
					if strings.HasPrefix(conn.RemoteAddr().String(), n.IP4().String()+":") {
						appendLine(n.Path("calls"), strings.ReplaceAll(summary, name, "HOST"))
					}
				}
			})
		}
	}()
}

// appendLine leaves a failure to show as a missing line.
func appendLine(path, line string) {
	if f, err := os.OpenFile(path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644); err == nil {
		fmt.Fprintln(f, line)
		f.Close()
	}
}

// receiveMail speaks enough SMTP for one client, and sums a message up as its greeting, envelope, headers and body.
func receiveMail(conn net.Conn, deliver func(summary string)) {
	defer conn.Close()
	text := textproto.NewConn(conn)
	var parts []string
	for reply := "220 ready"; text.PrintfLine("%s", reply) == nil; {
		line, err := text.ReadLine()
		if err != nil {
			return
		}
		switch reply = "250 ok"; line {
		case "QUIT":
			reply = "221 bye"
		case "DATA":
			_ = text.PrintfLine("354 go on") // the read fails too
			m, err := mail.ReadMessage(text.DotReader())
			if err != nil {
				return
			}
			body, _ := io.ReadAll(m.Body)
			if _, err := m.Header.Date(); err == nil {
				deliver(strings.Join(append(parts, m.Header.Get("From"), m.Header.Get("To"), m.Header.Get("Subject"), strings.TrimSpace(string(body))), "|"))
			}
		default:
			parts = append(parts, line[strings.LastIndexAny(line, " :")+1:])
		}
	}
}
