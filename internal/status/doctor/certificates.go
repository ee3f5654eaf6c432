package doctor

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"os"
	"slices"
	"time"

	"github.com/vipd-project/vipd/internal/config"
	"github.com/vipd-project/vipd/internal/diag"
)

// expiryNotice is how long before its end a certificate is reported.
const expiryNotice = 30 * 24 * time.Hour

// certificate is a check's file of authorities. The status warns of etcd's.
type certificate struct {
	path    string
	expires time.Time
	err     error
}

func readCertificates(cfg *config.Config) []certificate {
	paths := map[string]bool{}
	for _, check := range cfg.AllChecks() {
		paths[check.CAFile] = true
	}
	delete(paths, "")

	var found []certificate
	for _, path := range sortedKeys(paths) {
		expires, err := expiry(path)
		found = append(found, certificate{path, expires, err})
	}
	return found
}

// expiry returns when the last certificate in a file ends: an authority that
// has been replaced is often left in.
func expiry(path string) (time.Time, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return time.Time{}, err
	}
	var ends []time.Time
	for block, rest := pem.Decode(bytes.TrimPrefix(data, []byte("\uFEFF"))); block != nil; block, rest = pem.Decode(rest) {
		if c, err := x509.ParseCertificate(block.Bytes); err == nil {
			ends = append(ends, c.NotAfter)
		}
	}
	if len(ends) == 0 {
		return time.Time{}, errors.New("there is no PEM certificate in it")
	}
	return slices.MaxFunc(ends, time.Time.Compare), nil
}

func certificates(f *facts, r *report) {
	const renew = "renew it in place, and run vipctl reload"
	for _, c := range f.certificates {
		switch left := c.expires.Sub(f.status.Time); {
		case c.err != nil:
			r.found(diag.CertificateUnreadable, "put a PEM certificate there that the daemon's user can read", "certificate %s: %v", c.path, c.err)
		case left <= 0:
			r.found(diag.CertificateExpired, renew, "certificate %s expired on %s", c.path, c.expires.Format(time.DateOnly))
		case left < expiryNotice:
			r.found(diag.CertificateExpiring, renew, "certificate %s expires on %s", c.path, c.expires.Format(time.DateOnly))
		}
	}
}
