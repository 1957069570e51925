package harness

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	. "github.com/onsi/gomega"
	"github.com/redis/go-redis/v9"
	"github.com/valkey-io/valkey-go"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/rand"
)

// writeInterval is the floor under any gap that a Writer reports.
const writeInterval = 5 * time.Millisecond

// Writes is what became of a Writer's writes.
type Writes struct {
	Acknowledged int
	// Failed counts errors that reached the application, after the client's own retries.
	Failed    int
	LastError string
	// Lost counts acknowledged writes that the primary does not hold.
	Lost int
	// LongestGap is the longest time between two acknowledgements.
	LongestGap time.Duration
}

func (w Writes) String() string {
	text := fmt.Sprintf("%d acknowledged, %d failed, %d lost, longest gap %s",
		w.Acknowledged, w.Failed, w.Lost, w.LongestGap.Round(time.Millisecond))
	if w.Failed > 0 {
		text += "; last error: " + w.LastError
	}
	return text
}

// Writer is an application with a stock client. Each write sets the next bit of one of a few keys, which reach every shard,
// so that hours of writes can each be checked, and a write that the client repeats counts once.
type Writer struct {
	cluster *Cluster
	keys    bitmaps
	lost    func(acknowledged []int64) (int, error)
	stop    func()

	mu           sync.Mutex
	writes       Writes
	acknowledged []int64
	lastAck      time.Time
}

// StartWriter starts writing through the write Service, and waits for the first acknowledgement.
func (c *Cluster) StartWriter() *Writer {
	if c.ring != nil {
		return c.ring.startWriter()
	}
	c.AwaitWritable() // a new Service takes a moment to reach the proxies
	return c.StartWriterThrough(c.Name)
}

// StartWriterThrough is StartWriter for any Service that takes the cluster's password.
func (c *Cluster) StartWriterThrough(service string) *Writer {
	client := c.connect(c.options(Fetch(c.ns, service, &corev1.Service{}).Spec.ClusterIP))
	return c.startWriter(func(ctx context.Context, key string, bit int64) error {
		return client.SetBit(ctx, key, bit, 1).Err()
	}, func() { _ = client.Close() })
}

// StartValkeyGoWriter is StartWriter with Valkey's own client in place of go-redis. It never repeats a write that has failed.
func (c *Cluster) StartValkeyGoWriter() *Writer {
	c.AwaitWritable()
	options := c.options(c.serviceIP())
	client, err := valkey.NewClient(valkey.ClientOption{InitAddress: []string{options.Addr}, Password: options.Password, TLSConfig: options.TLSConfig})
	Expect(err).NotTo(HaveOccurred())
	return c.startWriter(func(ctx context.Context, key string, bit int64) error {
		return client.Do(ctx, client.B().Setbit().Key(key).Offset(bit).Value(1).Build()).Error()
	}, client.Close)
}

func (c *Cluster) startWriter(setBit func(ctx context.Context, key string, bit int64) error, disconnect func()) *Writer {
	var keys bitmaps
	for range 1 + 16*c.Get().Spec.Shards {
		keys = append(keys, "writes:"+rand.String(8))
	}
	w := c.write(writeInterval,
		func(ctx context.Context, n int64) error {
			return setBit(ctx, keys[n%int64(len(keys))], n/int64(len(keys)))
		},
		func(acknowledged []int64) (int, error) { return keys.missing(c.ns.ctx, c.Client(), acknowledged) }, disconnect)
	w.keys = keys
	return w
}

// write starts a Writer of any database, and waits for its first acknowledgement. put makes write number n, and lost counts those that are not there.
func (c *Cluster) write(interval time.Duration, put func(ctx context.Context, n int64) error, lost func(acknowledged []int64) (int, error), disconnect func()) *Writer {
	ctx, cancel := context.WithCancel(c.ns.ctx)
	var running sync.WaitGroup
	w := &Writer{cluster: c, lost: lost, stop: func() { cancel(); running.Wait() }}
	running.Go(func() {
		defer disconnect()
		for n, pace := int64(0), time.Tick(interval); ctx.Err() == nil; n++ {
			w.record(n, put(context.WithoutCancel(ctx), n))
			<-pace
		}
	})
	w.AwaitMore(1)
	return w
}

// Seed writes some data, and waits until every member has it. The Writer that it returns can report losses later.
func (c *Cluster) Seed() *Writer {
	w := c.StartWriter()
	w.AwaitMore(100)
	w.Stop()
	for _, pod := range c.Pods() {
		c.ns.eventually(func(g Gomega) { g.Expect(w.MissingFrom(pod)).To(BeZero()) }).Should(Succeed(), "%s should get the data", pod.Name)
	}
	return w
}

func (w *Writer) record(n int64, err error) {
	now := time.Now()
	w.mu.Lock()
	defer w.mu.Unlock()
	if err != nil {
		w.writes.Failed++
		w.writes.LastError = err.Error()
		return
	}
	if !w.lastAck.IsZero() {
		w.writes.LongestGap = max(w.writes.LongestGap, now.Sub(w.lastAck))
	}
	w.writes.Acknowledged++
	w.acknowledged, w.lastAck = append(w.acknowledged, n), now
}

func (w *Writer) snapshot() (Writes, []int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.writes, slices.Clip(w.acknowledged)
}

// AwaitMore waits for that many more acknowledgements.
func (w *Writer) AwaitMore(n int) {
	before, _ := w.snapshot()
	w.cluster.ns.eventually(func(g Gomega) {
		now, _ := w.snapshot()
		g.Expect(now.Acknowledged).To(BeNumerically(">=", before.Acknowledged+n), "last error: %s", now.LastError)
	}).Should(Succeed(), "the writer should get through to %s", w.cluster.Name)
}

// Stop waits until writes work, so that no gap is left open, and then stops and reports.
func (w *Writer) Stop() Writes {
	w.AwaitMore(1)
	w.stop()
	return w.Report()
}

// Report checks every write acknowledged so far against what the write Service holds now.
func (w *Writer) Report() Writes {
	writes, acknowledged := w.snapshot()
	w.cluster.ns.eventually(func(g Gomega) {
		var err error
		writes.Lost, err = w.lost(acknowledged)
		g.Expect(err).NotTo(HaveOccurred())
	}).Should(Succeed(), "%s should be readable", w.cluster.Name)
	return writes
}

// MissingFrom counts the acknowledged writes that one member does not hold.
func (w *Writer) MissingFrom(pod corev1.Pod) (int, error) {
	_, acknowledged := w.snapshot()
	return w.keys.missing(w.cluster.ns.ctx, w.cluster.ClientOf(pod), acknowledged)
}

// bitmaps are the keys whose bits a Writer sets.
type bitmaps []string

func (b bitmaps) missing(ctx context.Context, client redis.UniversalClient, acknowledged []int64) (count int, err error) {
	defer client.Close()
	keys := int64(len(b))
	positions := make([][]int64, keys)
	for _, n := range acknowledged {
		positions[n%keys] = append(positions[n%keys], n/keys)
	}
	for i, key := range b {
		bits, err := client.Get(ctx, key).Bytes()
		if err != nil && !errors.Is(err, redis.Nil) {
			return 0, err
		}
		count += unset(bits, positions[i])
	}
	return count, nil
}

func unset(bits []byte, positions []int64) (count int) {
	for _, n := range positions {
		if n/8 >= int64(len(bits)) || bits[n/8]&(0x80>>(n%8)) == 0 {
			count++
		}
	}
	return count
}
