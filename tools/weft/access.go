package main

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log/slog"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weft-fabric/weft/sdk"
)

const (
	secretVariable = "WEFT_SECRET"
	// goodSecret is the length under which a secret earns a warning.
	goodSecret = 16

	maxSecretFile = 4 << 10
	maxPEMFile    = 4 << 20
)

const accessHelp = `A shared secret (--secret-file or WEFT_SECRET) and TLS decide who may connect.
Neither encrypts the files, which cross the fabric as they are.`

// access holds the flags that decide who may connect. There is none for the
// secret itself, since any user can read a process's arguments.
type access struct {
	secretFile    string
	cert, key, ca string
	useTLS        bool
	serverName    string
}

func (a *access) addFlags(flags *pflag.FlagSet, certUsage, caUsage string) {
	flags.StringVar(&a.secretFile, "secret-file", "", "read the shared secret from `FILE`")
	flags.StringVar(&a.cert, "tls-cert", "", certUsage)
	flags.StringVar(&a.key, "tls-key", "", "the private key of --tls-cert, in PEM `FILE`")
	flags.StringVar(&a.ca, "tls-ca", "", caUsage)
}

func (a *access) addListenFlags(cmd *cobra.Command) {
	a.addFlags(cmd.Flags(), "use TLS, with the certificate in PEM `FILE`", "admit only peers certified by an authority in PEM `FILE`")
}

// addDialFlags is for a command that may dial, and perhaps listen instead.
func (a *access) addDialFlags(flags *pflag.FlagSet) {
	a.addFlags(flags, "use TLS, and present the certificate in PEM `FILE`", "use TLS, and trust only the authorities in PEM `FILE`")
	flags.BoolVar(&a.useTLS, "tls", false, "use TLS, and trust the system's authorities")
	flags.StringVar(&a.serverName, "tls-server-name", "", "use TLS, and expect a certificate for `NAME` in place of HOST")
}

func (a *access) wantsTLS() bool { return a.useTLS || a.cert != "" || a.ca != "" || a.serverName != "" }

// refuseFlags fails if credentials were given to a run that stays on this host.
func (a *access) refuseFlags(without string) error {
	if *a != (access{}) {
		return usagef("--secret-file and the TLS flags need %s", without)
	}
	return nil
}

// listenOptions also reports whether a peer has to prove anything.
func (a *access) listenOptions(log *slog.Logger) (options []sdk.ConnOption, guarded bool, err error) {
	if a.ca != "" && a.cert == "" {
		return nil, false, usagef("--tls-ca needs --tls-cert and --tls-key")
	}
	if a.useTLS || a.serverName != "" {
		return nil, false, usagef("--tls and --tls-server-name are for the side that dials; give this one --tls-cert and --tls-key")
	}
	config, authorities, err := a.tlsConfig()
	if err != nil {
		return nil, false, err
	}
	if authorities != nil {
		config.ClientCAs, config.ClientAuth = authorities, tls.RequireAndVerifyClientCert
	}
	options, err = a.secretOptions(log)
	guarded = len(options) > 0 || authorities != nil
	if a.cert != "" {
		options = append(options, sdk.WithTLS(config))
	}
	return options, guarded, err
}

func (a *access) dialOptions(log *slog.Logger) ([]sdk.ConnOption, error) {
	config, authorities, err := a.tlsConfig()
	if err != nil {
		return nil, err
	}
	config.RootCAs, config.ServerName = authorities, a.serverName
	options, err := a.secretOptions(log)
	if a.wantsTLS() {
		options = append(options, sdk.WithTLS(config))
	}
	return options, err
}

func (a *access) tlsConfig() (config *tls.Config, authorities *x509.CertPool, err error) {
	if (a.cert == "") != (a.key == "") {
		return nil, nil, usagef("--tls-cert and --tls-key go together")
	}
	config = &tls.Config{MinVersion: tls.VersionTLS13}
	if a.cert != "" {
		cert, err := readFlagFile("--tls-cert", a.cert, maxPEMFile)
		if err != nil {
			return nil, nil, err
		}
		key, err := readFlagFile("--tls-key", a.key, maxPEMFile)
		if err != nil {
			return nil, nil, err
		}
		pair, err := tls.X509KeyPair(cert, key)
		if err != nil {
			return nil, nil, fmt.Errorf("--tls-cert %s with --tls-key %s: %w", a.cert, a.key, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	if a.ca != "" {
		pem, err := readFlagFile("--tls-ca", a.ca, maxPEMFile)
		if err != nil {
			return nil, nil, err
		}
		if authorities = x509.NewCertPool(); !authorities.AppendCertsFromPEM(pem) {
			return nil, nil, fmt.Errorf("--tls-ca: %s holds no PEM certificate", a.ca)
		}
	}
	return config, authorities, nil
}

// secretOptions takes an empty secret for a slip in a script, not for a wish to have none.
func (a *access) secretOptions(log *slog.Logger) ([]sdk.ConnOption, error) {
	text, set := os.LookupEnv(secretVariable)
	secret, origin := []byte(text), secretVariable
	if a.secretFile != "" {
		var err error
		if secret, err = readFlagFile("--secret-file", a.secretFile, maxSecretFile); err != nil {
			return nil, err
		}
		origin = a.secretFile
	} else if !set {
		return nil, nil
	}
	// Editors add a line ending.
	secret = bytes.TrimSpace(secret)
	if len(secret) == 0 {
		return nil, fmt.Errorf("the secret in %s is empty", origin)
	}
	if len(secret) < goodSecret {
		log.Warn("the secret is short enough to guess; make one with `openssl rand -hex 32`", "from", origin)
	}
	return []sdk.ConnOption{sdk.WithSecret(secret)}, nil
}

// readFlagFile returns a small file's content, without a byte-order mark.
func readFlagFile(flag, path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, limit+1))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("%s: %s is over the limit of %d bytes", flag, path, limit)
	}
	return bytes.TrimPrefix(data, []byte("\uFEFF")), nil
}
