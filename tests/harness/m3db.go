package harness

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/rand"
)

// m3dbImage loads etcd and the stand-in for M3DB. It names that, unless M3DB_IMAGE names a real image that the lab has.
var m3dbImage = sync.OnceValue(func() string {
	standIn := output(exec.Command(InProject("tests/lab/images"), "m3db"))
	return cmp.Or(os.Getenv("M3DB_IMAGE"), standIn)
})

// NewM3DB creates an M3DB with one member in each of three racks, but for what more lines of its spec say.
// Its etcd has one member, to be cheap. It does not wait.
func (ns *Namespace) NewM3DB(name string, more ...string) *Cluster {
	image := m3dbImage()
	ns.Kubectl("apply", "--filename", InProject("tests/harness/testdata/etcd.yaml"))
	spec := []string{"engine: M3DB", "image: " + image}
	for _, line := range []string{"replicas: 1", ThreeRacks, "resources: {requests: {cpu: 50m}}", "m3db: {etcdEndpoints: ['http://etcd:2379'], numberOfShards: 8}"} {
		key, _, _ := strings.Cut(line, " ")
		if !slices.ContainsFunc(more, func(given string) bool { return strings.HasPrefix(given, key) }) {
			spec = append(spec, line)
		}
	}
	return ns.NewCluster(name, strings.Join(append(spec, more...), "\n")).asM3DB()
}

// NewSampleM3DB applies the sample and its etcd, and changes nothing in them but the image of M3DB.
func (ns *Namespace) NewSampleM3DB() *Cluster {
	image := m3dbImage()
	ns.Kubectl("apply", "--filename", InProject("config/samples/etcd/etcd.yaml"))
	sample := ns.Kubectl("patch", "--local", "--filename", InProject("config/samples/m3db.yaml"), "--type=merge", "--output=jsonpath={.spec}",
		"--patch", fmt.Sprintf(`{"spec": {"image": %q}}`, image))
	return ns.NewCluster("metrics", sample).asM3DB()
}

func (c *Cluster) asM3DB() *Cluster {
	c.ring, c.ns.Patience = m3db{c}, 10*time.Minute
	return c
}

// Instance is a node in the placement of an M3DB.
type Instance struct {
	ID, IsolationGroup, Hostname string
	Shards                       []struct{ State string }
}

// Placement returns the nodes that a member's coordinator lists.
func (c *Cluster) Placement(pod corev1.Pod) (map[string]Instance, error) {
	var reply struct {
		Placement struct{ Instances map[string]Instance }
	}
	err := coordinator(c.ns.ctx, pod.Status.PodIP, "/api/v1/services/m3db/placement", "", &reply)
	return reply.Placement.Instances, err
}

type m3db struct{ *Cluster }

func (c m3db) whole(pods []corev1.Pod) error {
	instances, err := c.Placement(pods[0])
	if err != nil {
		return err
	}
	var placed []string
	for _, instance := range instances {
		pod, _, _ := strings.Cut(instance.Hostname, ".")
		placed = append(placed, pod)
		if !strings.HasPrefix(pod, c.Name+"-"+instance.IsolationGroup+"-") ||
			slices.ContainsFunc(instance.Shards, func(s struct{ State string }) bool { return s.State != "AVAILABLE" }) {
			return fmt.Errorf("%s is not in place: %v", pod, instance)
		}
	}
	if slices.Sort(placed); !slices.Equal(placed, names(pods)) {
		return fmt.Errorf("the placement has %v", placed)
	}
	return nil
}

// startWriter has each write add the next sample to one of a few series, which reach every shard.
// Writes and reads are left at the cluster's own consistency level.
func (c m3db) startWriter() *Writer {
	const series = 64
	service, metric, start := c.serviceIP(), "writes_"+rand.String(8), time.Now().Add(-time.Minute).Unix()
	write := func(ctx context.Context, metric string, n int64) error {
		return coordinator(ctx, service, "/api/v1/json/write",
			fmt.Sprintf(`{"tags": {"__name__": %q, "k": "%d"}, "timestamp": "%d", "value": %d}`, metric, n%series, start+n/series, n), nil)
	}
	// A new Service takes a moment to reach the proxies.
	c.ns.eventually(func(g Gomega) { g.Expect(write(c.ns.ctx, "probe", 0)).To(Succeed()) }).Should(Succeed(), "%s should take writes", c.Name)

	lost := func(acknowledged []int64) (int, error) {
		var reply struct {
			Data struct {
				Result []struct{ Values [][2]json.Number }
			}
		}
		err := coordinator(c.ns.ctx, service, "/api/v1/query?query="+url.QueryEscape(metric+"[3h]"), "", &reply)
		held := map[string]bool{}
		for _, result := range reply.Data.Result {
			for _, sample := range result.Values {
				held[sample[1].String()] = true
			}
		}
		return len(slices.DeleteFunc(slices.Clone(acknowledged), func(n int64) bool { return held[strconv.FormatInt(n, 10)] })), err
	}
	// At this pace, timestamps advance a little slower than the clock.
	return c.write(20*time.Millisecond, func(ctx context.Context, n int64) error { return write(ctx, metric, n) }, lost, func() {})
}

// Each request has a connection of its own, so that a Service spreads them over all coordinators.
var coordinatorClient = &http.Client{Timeout: 30 * time.Second, Transport: &http.Transport{
	DisableKeepAlives: true, DialContext: (&net.Dialer{Timeout: 2 * time.Second}).DialContext,
}}

// coordinator makes a GET, or a POST if there is a body. It tries again if it gets no reply at all, but never after an error in one.
func coordinator(ctx context.Context, ip, path, body string, reply any) error {
	method := http.MethodGet
	if body != "" {
		method = http.MethodPost
	}
	var failures error
	for range 5 {
		request, err := http.NewRequestWithContext(ctx, method, "http://"+net.JoinHostPort(ip, "7201")+path, strings.NewReader(body))
		if err != nil {
			return err
		}
		response, err := coordinatorClient.Do(request)
		if err != nil {
			failures = errors.Join(failures, err)
			continue
		}
		text, err := io.ReadAll(response.Body)
		if err = errors.Join(err, response.Body.Close()); err != nil || response.StatusCode != http.StatusOK {
			return errors.Join(err, fmt.Errorf("%s: %s", response.Status, text))
		}
		if reply == nil {
			return nil
		}
		return json.Unmarshal(text, reply)
	}
	return failures
}
