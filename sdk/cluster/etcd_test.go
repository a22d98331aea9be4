//go:build cgo && linux

package cluster_test

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"github.com/weft-fabric/weft/sdk/cluster"
	"github.com/weft-fabric/weft/sys"
	"github.com/weft-fabric/weft/tools/rig"
)

const (
	prefix   = "/weft/test"
	patience = time.Minute
)

// etcd is a real server in a namespace of its own, where its usual ports are free.
type etcd struct {
	t       *testing.T
	host    *rig.Namespace
	program string
	data    string
	process *rig.Child
	client  *clientv3.Client
	cluster *cluster.Cluster
}

func newEtcd(t *testing.T) *etcd {
	t.Parallel() // these tests mostly wait for leases
	if err := sys.Load(); err != nil {
		rig.Missing(t, err.Error())
	}
	e := &etcd{t: t, program: filepath.Join(rig.Cache(t), "etcd", "etcd"), data: t.TempDir()}
	if _, err := os.Stat(e.program); err != nil {
		rig.Missing(t, "etcd is not in the cache; run sdk/cluster/install-etcd.sh")
	}
	e.host = rig.NewNamespace(t)
	e.client = e.newClient()
	e.cluster = cluster.New(e.client, prefix)
	e.start()
	return e
}

func (e *etcd) start() {
	e.process = rig.Exec(e.t, e.program, rig.In(e.host), rig.Env("ETCD_UNSUPPORTED_ARCH=arm64"), rig.Args(
		"--data-dir", filepath.Join(e.data, "etcd"), "--heartbeat-interval", "20", "--election-timeout", "200",
		"--listen-client-urls", "http://0.0.0.0:2379", "--advertise-client-urls", "http://127.0.0.1:2379",
		"--listen-peer-urls", "http://127.0.0.1:2380", "--initial-advertise-peer-urls", "http://127.0.0.1:2380",
		"--initial-cluster", "default=http://127.0.0.1:2380"))
	_, err := e.client.Get(bounded(e.t), "ready")
	require.NoError(e.t, err)
}

func (e *etcd) dial(_ context.Context, address string) (c net.Conn, err error) {
	err = e.host.Do(func() error { c, err = net.Dial("tcp", address); return err })
	return c, err
}

func (e *etcd) newClient(options ...grpc.DialOption) *clientv3.Client {
	client, err := dialEtcd("127.0.0.1", append(options, grpc.WithContextDialer(e.dial))...)
	require.NoError(e.t, err)
	e.t.Cleanup(func() { _ = client.Close() })
	return client
}

func dialEtcd(host string, options ...grpc.DialOption) (*clientv3.Client, error) {
	soon := grpc.WithConnectParams(grpc.ConnectParams{
		Backoff: backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1, MaxDelay: time.Second}, MinConnectTimeout: 10 * time.Second,
	})
	return clientv3.New(clientv3.Config{
		Endpoints: []string{host + ":2379"}, Logger: zap.NewNop(), DialOptions: append(options, soon, grpc.WithNoProxy()),
	})
}

func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}
