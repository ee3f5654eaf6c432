package embedded

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"math/big"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"

	"github.com/vipd-project/vipd/internal/config"
)

const (
	minSecret = 32
	// serverName is in every node's certificate. Knowing the secret is the whole
	// proof, whatever address a node has.
	serverName = "etcd.vipd.invalid"
)

// Identity is the CA and the key that all nodes derive from their secret.
type Identity struct {
	ca  *x509.Certificate
	own tls.Certificate

	caKey, key ed25519.PrivateKey
}

// LoadIdentity derives the identity from a secret file.
func LoadIdentity(path string) (*Identity, error) {
	secret, err := config.ReadSecret(path)
	if err != nil {
		return nil, err
	}
	if len(secret) < minSecret {
		return nil, fmt.Errorf("%s has %d bytes, and a secret needs %d; vipd init writes one", path, len(secret), minSecret)
	}
	// Changing the label, or the CA's name, would part old versions from new.
	seeds, err := hkdf.Key(sha256.New, secret, nil, "vipd etcd tls 1", 2*ed25519.SeedSize)
	if err != nil {
		return nil, err
	}
	id := &Identity{
		caKey: ed25519.NewKeyFromSeed(seeds[:ed25519.SeedSize]),
		key:   ed25519.NewKeyFromSeed(seeds[ed25519.SeedSize:]),
	}
	id.ca = template(1, "vipd etcd CA")
	id.ca.IsCA, id.ca.KeyUsage = true, x509.KeyUsageCertSign
	der, err := x509.CreateCertificate(rand.Reader, id.ca, id.ca, id.caKey.Public(), id.caKey)
	if err != nil {
		return nil, err
	}
	if id.ca, err = x509.ParseCertificate(der); err != nil {
		return nil, err
	}
	return id.at(netip.Addr{})
}

// at returns the identity with a certificate that also names addr, which
// etcdctl insists on.
func (id Identity) at(addr netip.Addr) (*Identity, error) {
	leaf := template(2, "vipd")
	leaf.DNSNames = []string{serverName}
	if addr.IsValid() {
		leaf.IPAddresses = []net.IP{addr.AsSlice()}
	}
	leaf.KeyUsage = x509.KeyUsageDigitalSignature
	leaf.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}
	der, err := x509.CreateCertificate(rand.Reader, leaf, id.ca, id.key.Public(), id.caKey)
	id.own = tls.Certificate{Certificate: [][]byte{der}, PrivateKey: id.key}
	return &id, err
}

// template is valid at any date, even on a host that has lost its clock. The
// end is RFC 5280's "no well-defined expiration date".
func template(serial int64, name string) *x509.Certificate {
	return &x509.Certificate{
		SerialNumber:          big.NewInt(serial),
		Subject:               pkix.Name{CommonName: name},
		SubjectKeyId:          []byte{byte(serial)},
		NotBefore:             time.Date(1960, 1, 1, 0, 0, 0, 0, time.UTC),
		NotAfter:              time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC),
		BasicConstraintsValid: true,
	}
}

// TLS returns a configuration for either end of a connection.
func (id *Identity) TLS() *tls.Config {
	pool := x509.NewCertPool()
	pool.AddCert(id.ca)
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		ServerName:   serverName,
		Certificates: []tls.Certificate{id.own},
		RootCAs:      pool,
		ClientCAs:    pool,
		ClientAuth:   tls.RequireAndVerifyClientCert,
	}
}

// save writes the identity into dir, because etcd's raft transport takes only
// files. They serve etcdctl too.
func (id *Identity) save(dir string) (transport.TLSInfo, error) {
	info := transport.TLSInfo{
		TrustedCAFile: filepath.Join(dir, "ca.pem"),
		CertFile:      filepath.Join(dir, "cert.pem"),
		KeyFile:       filepath.Join(dir, "key.pem"),
		ServerName:    serverName,
		MinVersion:    tls.VersionTLS13,
	}
	key, err := x509.MarshalPKCS8PrivateKey(id.key)
	if err != nil {
		return info, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return info, err
	}
	for path, block := range map[string]*pem.Block{
		info.TrustedCAFile: {Type: "CERTIFICATE", Bytes: id.ca.Raw},
		info.CertFile:      {Type: "CERTIFICATE", Bytes: id.own.Certificate[0]},
		info.KeyFile:       {Type: "PRIVATE KEY", Bytes: key},
	} {
		if err := os.WriteFile(path, pem.EncodeToMemory(block), 0o600); err != nil {
			return info, err
		}
	}
	return info, nil
}
