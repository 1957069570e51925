package harness

import (
	"cmp"
	"fmt"
	"net"
	"strconv"
	"time"

	. "github.com/onsi/gomega"
	"github.com/redis/go-redis/v9"
	corev1 "k8s.io/api/core/v1"

	"holdfast.dev/holdfast/api/v1alpha1"
)

const clientPort = "6379"

// Client returns a go-redis client with default options, connected through the write Service.
func (c *Cluster) Client() redis.UniversalClient { return c.connect(c.options(c.serviceIP())) }

// connect returns a cluster client where there are shards.
func (c *Cluster) connect(o *redis.Options) redis.UniversalClient {
	if c.Get().Spec.Shards == 0 {
		return redis.NewClient(o)
	}
	return redis.NewClusterClient(&redis.ClusterOptions{
		Addrs: []string{o.Addr}, Password: o.Password, TLSConfig: o.TLSConfig, ConnMaxLifetime: o.ConnMaxLifetime,
		DialTimeout: o.DialTimeout, ReadTimeout: o.ReadTimeout, DialerRetries: o.DialerRetries,
	})
}

// ClientOf returns a client of one member. It never retries, so that its errors are the server's.
func (c *Cluster) ClientOf(pod corev1.Pod) *redis.Client {
	options := c.options(pod.Status.PodIP)
	options.MaxRetries, options.DialerRetries = -1, 1
	return redis.NewClient(options)
}

// Replication returns the fields of a member's INFO replication.
func (c *Cluster) Replication(pod corev1.Pod) (map[string]string, error) {
	member := c.ClientOf(pod)
	defer member.Close()
	info, err := member.InfoMap(c.ns.ctx, "replication").Result()
	return info["Replication"], err
}

// AwaitWritable waits until the write Service takes a write.
// Each try is a new connection that gives up early, so no client's timeouts add to the wait.
func (c *Cluster) AwaitWritable() {
	options := c.options(c.serviceIP())
	options.MaxRetries, options.DialerRetries = -1, 1
	options.DialTimeout, options.ReadTimeout = 200*time.Millisecond, 200*time.Millisecond
	c.ns.eventually(func(g Gomega) {
		probe := c.connect(new(*options))
		defer probe.Close()
		g.Expect(probe.Set(c.ns.ctx, "probe", "", 0).Err()).To(Succeed())
	}).Should(Succeed(), "%s should take writes", c.Name)
}

// replication fails unless the servers themselves say that one of each group leads, and all others there follow it.
func (c *Cluster) replication(pods []corev1.Pod, replicas int) error {
	primaries := 0
	for _, pod := range pods {
		info, err := c.Replication(pod)
		switch {
		case err != nil:
			return fmt.Errorf("%s: %w", pod.Name, err)
		case info["role"] == "master" && info["connected_slaves"] == strconv.Itoa(replicas-1):
			primaries++
		case info["master_link_status"] != "up":
			return fmt.Errorf("%s neither leads all others nor follows: %v", pod.Name, info)
		}
	}
	if primaries != len(pods)/replicas {
		return fmt.Errorf("%d members lead all others", primaries)
	}
	return nil
}

// An address, not a name: on kind, only pods can use the cluster's DNS.
func (c *Cluster) serviceIP() string { return Fetch(c.ns, c.Name, &corev1.Service{}).Spec.ClusterIP }

func (c *Cluster) options(ip string) *redis.Options {
	options := &redis.Options{Addr: net.JoinHostPort(ip, clientPort), TLSConfig: c.clientTLS(), ConnMaxLifetime: c.ConnectionLifetime}
	if auth := c.Get().Spec.Auth; !auth.Disabled {
		secret := Fetch(c.ns, cmp.Or(auth.SecretName, c.Name+"-auth"), &corev1.Secret{})
		options.Password = string(secret.Data[v1alpha1.PasswordKey])
	}
	return options
}
