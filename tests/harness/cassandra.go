package harness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"holdfast.dev/holdfast/api/v1alpha1"
)

// HastyCassandra shortens waits that keep a real ring safe, and is no more than a few idle members on one machine need.
const HastyCassandra = "-Dcassandra.ring_delay_ms=5000 -Dcassandra.broadcast_interval_ms=1000 " +
	"-Dcassandra.skip_wait_for_gossip_to_settle=0 -Dcassandra.shutdown_announce_in_ms=500"

// LoadCassandra gives the lab an image of a real Cassandra, and returns its name.
func (k *Kube) LoadCassandra() string {
	return output(exec.CommandContext(k.ctx, InProject("tests/lab/images"), "cassandra"))
}

// NewCassandra creates a small Cassandra whose JVM has those options. spec holds further fields, as lines of YAML. It does not wait.
func (ns *Namespace) NewCassandra(name, jvmOptions, spec string) *Cluster {
	ns.Patience = 10 * time.Minute
	c := ns.NewCluster(name, fmt.Sprintf(`
engine: Cassandra
image: %s
resources: {limits: {memory: 1Gi}}
config: {num_tokens: 4, concurrent_reads: 4, concurrent_writes: 4, auto_snapshot: false, write_request_timeout: 5s, range_request_timeout: 20s}
podTemplate: {spec: {containers: [{name: db, env: [{name: MAX_HEAP_SIZE, value: 320M}, {name: JVM_EXTRA_OPTS, value: %q}]}]}}
%s`, ns.LoadCassandra(), jvmOptions, spec))
	c.ring = cassandra{c}
	return c
}

type cassandra struct{ *Cluster }

// whole takes the word of a failure detector, which the operator does not read.
func (c cassandra) whole(pods []corev1.Pod) error {
	status, err := c.ns.kubectl("exec", "-n", c.ns.Name, pods[0].Name, "-c", v1alpha1.DatabaseContainer, "--", "nodetool", "status").CombinedOutput()
	_, ours, _ := strings.Cut(string(status), "Datacenter: "+c.datacenter()+"\n")
	ours, _, _ = strings.Cut(ours, "Datacenter: ")
	missing := slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return !strings.Contains(ours, "UN  "+pod.Status.PodIP+" ") })
	if err != nil || missing || len(nodeLine.FindAllString(ours, -1)) != len(pods) {
		return errors.Join(err, fmt.Errorf("the ring is not these pods, all up and normal:\n%s", status))
	}
	return nil
}

var nodeLine = regexp.MustCompile(`(?m)^[UD?][NJLM] `)

// LogIn returns a session of the Apache driver with a Cassandra, by way of its Service.
func (c *Cluster) LogIn(role, password string) (*gocql.Session, error) {
	config := gocql.NewCluster(c.serviceIP())
	config.Authenticator = gocql.PasswordAuthenticator{Username: role, Password: password}
	config.ProtoVersion, config.NumConns, config.Metadata.CacheMode = 4, 1, gocql.Disabled
	config.Consistency, config.Timeout, config.ReconnectInterval = gocql.Quorum, 30*time.Second, time.Second
	config.DefaultIdempotence, config.RetryPolicy = true, &gocql.SimpleRetryPolicy{NumRetries: 3}
	config.PoolConfig.HostSelectionPolicy = gocql.DCAwareRoundRobinPolicy(c.datacenter())
	if trust := c.clientTLS(); trust != nil {
		config.SslOpts = &gocql.SslOptions{Config: trust}
	}
	return config.CreateSession()
}

// Admin waits for a session as the clients' superuser.
func (c *Cluster) Admin() (session *gocql.Session) {
	c.ns.eventually(func(g Gomega) {
		var err error
		session, err = c.admin()
		g.Expect(err).NotTo(HaveOccurred())
	}).Should(Succeed(), "%s should let admin in", c.Name)
	return session
}

func (c *Cluster) admin() (*gocql.Session, error) {
	var password string
	if auth := c.Get().Spec.Auth; !auth.Disabled {
		password = string(Fetch(c.ns, cmp.Or(auth.SecretName, c.Name+"-auth"), &corev1.Secret{}).Data[v1alpha1.PasswordKey])
	}
	return c.LogIn("admin", password)
}

// CQL runs statements as admin.
func (c *Cluster) CQL(statements ...string) {
	session := c.Admin()
	defer session.Close()
	for _, statement := range statements {
		Expect(session.Query(statement).ExecContext(c.ns.ctx)).To(Succeed(), statement)
	}
}

// Nodetool runs that in a pod, and returns what it printed.
func (c *Cluster) Nodetool(pod string, args ...string) string {
	return c.ns.Kubectl(append([]string{"exec", pod, "-c", v1alpha1.DatabaseContainer, "--", "nodetool"}, args...)...)
}

// startWriter inserts rows into the table shop.orders at QUORUM, which it creates with up to three copies.
func (c cassandra) startWriter() *Writer {
	c.CQL(fmt.Sprintf("CREATE KEYSPACE IF NOT EXISTS shop WITH replication = {'class': 'NetworkTopologyStrategy', '%s': %d}",
		c.datacenter(), min(3, c.Get().Spec.Members())),
		"CREATE TABLE IF NOT EXISTS shop.orders (writer text, n bigint, PRIMARY KEY ((writer, n)))")
	session, writer := c.Admin(), rand.String(8)
	return c.write(50*time.Millisecond,
		func(ctx context.Context, n int64) error {
			return session.Query("INSERT INTO shop.orders (writer, n) VALUES (?, ?)", writer, n).ExecContext(ctx)
		},
		func(acknowledged []int64) (int, error) {
			rows, err := c.orders()
			lost := 0
			for _, n := range acknowledged {
				if !rows[order{writer, n}] {
					lost++
				}
			}
			return lost, err
		}, session.Close)
}

// order is a row of shop.orders.
type order struct {
	writer string
	n      int64
}

func (c cassandra) orders() (map[order]bool, error) {
	session, err := c.admin()
	if err != nil {
		return nil, err
	}
	defer session.Close()
	orders, rows := map[order]bool{}, session.Query("SELECT writer, n FROM shop.orders").IterContext(c.ns.ctx)
	for row := (order{}); rows.Scan(&row.writer, &row.n); {
		orders[row] = true
	}
	return orders, rows.Close()
}

func (c *Cluster) datacenter() string { return cmp.Or(c.Get().Spec.Cassandra.Datacenter, "dc1") }
