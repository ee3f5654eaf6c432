package notify

import (
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/sys/testkit"
)

// template is validated unless it has the word "bad", and its notify copies it
// to the end of the file "notified" unless there is a file "deaf".
func (d workDir) template(source string) map[string]*config.Template {
	d.write("source", source)
	return map[string]*config.Template{"t": {
		Source: d.file("source"), Target: d.file("target"),
		Validate: d.shell(`echo >>validated; ! grep bad "$1"`),
		Notify:   d.shell(`[ ! -e deaf ] && cat target >>notified`),
	}}
}

// renderOnce does what Run does after a burst, and returns the problems.
func renderOnce(t *testing.T, ts *Templates, want map[string]*config.Template, node string) string {
	ts.Set(want, Data{Node: node})
	ts.renderAll(t.Context())
	return brief(ts.Warnings())
}

func TestNotifyOnlyOnChange(t *testing.T) {
	d := newWorkDir(t)
	d.write("real", "old")
	testkit.Must(t, os.Chmod(d.file("real"), 0o640))
	testkit.Must(t, os.Symlink("real", d.file("target")))
	want := d.template("\ufeff{{.Node}}\r\n")
	for _, node := range []string{"a", "a", "b"} {
		if got := renderOnce(t, NewTemplates(quiet, d.path), want, node); got != "[]" {
			t.Error(got)
		}
	}
	d.expect("notified", "a\nb\n")
	d.expect("real", "b\n")
	if info, err := os.Stat(d.file("real")); err != nil || info.Mode() != 0o640 {
		t.Errorf("the mode was not kept: %v, %v", info.Mode(), err)
	}
}

func TestFailedRenderKeepsTheOldFile(t *testing.T) {
	d := newWorkDir(t)
	ts := NewTemplates(quiet, d.path)
	renderOnce(t, ts, d.template("good"), "")
	for source, want := range map[string]string{
		"bad":                            "validate: exit status 1: bad",
		"{{.Node":                        "source:1: unclosed action",
		"half {{.Nod}}":                  "can't evaluate field Nod",
		strings.Repeat("x", maxSource+1): "larger than 1 MiB",
		"{{range 9999}}" + strings.Repeat("x", 9999) + "{{end}}": "larger than 32 MiB",
	} {
		if got := renderOnce(t, ts, d.template(source), ""); !strings.Contains(got, want) || !strings.Contains(got, "template-failed") {
			t.Errorf("got %s, want %q", got, want)
		}
		d.expect("target", "good")
		d.expect(".vipd-new.target", "")
	}
	if got := renderOnce(t, ts, d.template("good"), ""); got != "[]" {
		t.Error(got)
	}
	d.expect("notified", "good")
}

func TestNotifyIsOwedUntilItWorks(t *testing.T) {
	d := newWorkDir(t)
	d.write("deaf", "")
	want := d.template("{{.Node}}")
	renderOnce(t, NewTemplates(quiet, d.path), want, "a")
	d.expect("target", "a")

	restarted := NewTemplates(quiet, d.path)
	problems := func() string { return brief(restarted.Warnings()) }
	restarted.Set(want, Data{Node: "a"})
	start(t, restarted.Run)
	await(t, "notify: exit status 1", problems)
	testkit.Must(t, os.Remove(d.file("deaf")))
	await(t, "[]", problems)
	d.expect("notified", "a")
	d.expect("validated", "\n")
}

func TestBurstsAreGathered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := workDir{t, t.TempDir()}
		ts, want := NewTemplates(quiet, d.path), d.template("{{.Node}}")
		want["t"].Validate, want["t"].Notify = nil, nil
		start(t, ts.Run)
		for i := range 10 { // changes that keep coming are rendered at the limit
			d.expect("target", map[bool]string{true: "6"}[i > 6])
			ts.Set(want, Data{Node: fmt.Sprint(i)})
			time.Sleep(150 * time.Millisecond)
		}
		time.Sleep(gatherQuiet)
		d.expect("target", "9")
	})
}

func TestDataIsOrderedAndScreened(t *testing.T) {
	zoned := netip.MustParseAddr("2001:db8::1%x\nline")
	given := Data{
		Nodes: []Node{{Name: "b"}, {Name: "x\nline"}, {Name: "a"}, {Name: "c", Address: zoned}},
		VIPs:  []VIP{{Name: "web", Holder: "a; line", Addresses: []netip.Addr{zoned}}, {Name: "v\rline"}, {Name: "db", Holder: "a"}},
		Services: []Service{{Name: "z"}, {Name: "s", Ports: []uint16{80}, Addresses: []netip.Addr{zoned}, Servers: []Server{
			{Address: netip.MustParseAddrPort("192.0.2.10:0")},
			{Address: netip.AddrPortFrom(zoned, 80)},
			{Address: netip.MustParseAddrPort("192.0.2.9:81")},
		}}},
	}
	before := fmt.Sprint(given)
	data, refused := given.prepared()
	d := newWorkDir(t)
	d.write("source", `{{range .Nodes}}{{.Name}} {{end}}{{.VIPs}}{{range .Services}} {{.Name}}:{{.Port}}{{.Labels.none}}{{.Addresses}}{{range .Servers}} {{.Address}}{{end}}{{end}}`)
	got, err := render(d.file("source"), data)
	if want := "a b [{db [] a} {web [] }] s:80[] 192.0.2.9:81 192.0.2.10:80 z:0[]"; string(got) != want || err != nil {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
	if len(refused) != 3 || fmt.Sprint(given) != before {
		t.Errorf("refused %v; the caller's data is now %v", refused, given)
	}
}

func TestHAProxyAcceptsTheShippedTemplate(t *testing.T) {
	d := newWorkDir(t)
	server := netip.MustParseAddrPort
	farm := Data{Services: []Service{
		{Name: "dns", Protocol: config.UDP, Ports: []uint16{53}, Addresses: []netip.Addr{netip.MustParseAddr("192.0.2.53")}},
		{Name: "unbound", Protocol: config.TCP, Ports: []uint16{80}},
		{
			Name: "web", Protocol: config.TCP, Ports: []uint16{80, 443}, Labels: map[string]string{"mode": "http"},
			Addresses: []netip.Addr{netip.MustParseAddr("192.0.2.100"), netip.MustParseAddr("2001:db8::100")},
			Servers: []Server{
				{Address: server("[2001:db8::1]:0"), Weight: 1000, Healthy: true},
				{Address: server("192.0.2.1:81"), Weight: 2, Backup: true},
				{Address: server("192.0.2.2:81"), Weight: 2, Healthy: true, Drained: true},
			},
		},
	}}
	for _, data := range []Data{{}, farm} {
		text, err := render("../../packaging/templates/haproxy.cfg.tmpl", data)
		testkit.Must(t, err)
		d.write("haproxy.cfg", string(text))
		if out, err := exec.CommandContext(t.Context(), "haproxy", "-c", "-f", d.file("haproxy.cfg")).CombinedOutput(); err != nil {
			t.Fatalf("haproxy: %v\n%s\n%s", err, out, text)
		}
	}
	text := d.read("haproxy.cfg")
	for _, want := range []string{
		"listen web:443\n    mode http\n", "bind [2001:db8::100]:80 transparent\n",
		" [2001:db8::1]:443 weight 256\n", " 192.0.2.1:81 weight 2 backup disabled\n", " 192.0.2.2:81 weight 0\n",
	} {
		if !strings.Contains(text, want) || strings.Count(text, "listen ") != 2 {
			t.Errorf("want two proxies and %q in:\n%s", want, text)
		}
	}
}

func TestPartialDataReplacesNoEarlierFile(t *testing.T) {
	d := newWorkDir(t)
	want := d.template("{{.Node}}")
	for _, run := range [][]string{{"a", "b"}, {"c"}} {
		ts := NewTemplates(quiet, d.path)
		for _, node := range run {
			ts.SetPartial(want, Data{Node: node})
			ts.renderAll(t.Context())
		}
	}
	d.expect("notified", "ab")
}

func TestTheManualsNginxTemplate(t *testing.T) {
	d := newWorkDir(t)
	page, err := os.ReadFile("../../docs/templates.md")
	testkit.Must(t, err)
	_, source, _ := strings.Cut(string(page), "for each service:\n\n```\n")
	source, _, _ = strings.Cut(source, "```")
	d.write("source", source)
	at := netip.MustParseAddrPort("[2001:db8::1]:80")
	got, err := render(d.file("source"), Data{Services: []Service{{Name: "web", Servers: []Server{
		{Address: at, Weight: 2, Healthy: true}, {Address: at, Healthy: true},
	}}}})
	want := "upstream web {\n    server [2001:db8::1]:80 weight=2;\n    server [2001:db8::1]:80 down;\n}"
	if strings.TrimSpace(string(got)) != want || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}
