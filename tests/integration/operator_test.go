package integration

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/go-logr/logr/funcr"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/controllers"
	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/engine/valkey"
	"holdfast.dev/holdfast/internal/render"
	"holdfast.dev/holdfast/internal/topology/replicated"
	"holdfast.dev/holdfast/internal/topology/sharded"
)

// release is a version of the operator, as it is installed.
type release struct {
	version     string
	podDefaults string
	// alter makes its renderer differ from today's.
	alter func(engine.Spec, *engine.Content)
	// watches is its WATCH_NAMESPACE. Unless it is set, that is the test's namespace.
	watches     *[]string
	maxRollouts int
}

var (
	v1 = release{version: "1.0.0"}
	v2 = release{version: "2.0.0", podDefaults: "spec: {containers: [{name: db, env: [{name: NEW_IN, value: v2}]}]}"}
	v3 = release{version: "3.0.0", podDefaults: "spec: {containers: [{name: db, env: [{name: NEW_IN, value: v3}]}]}"}
)

// call is one request of an operator, to Kubernetes or to a database.
type call struct {
	// verb is an HTTP method, WATCH, or DO for an op on a database.
	verb string
	// target is as in "pods", "pods/cache-0/eviction" or "promote cache-1".
	target string
	dryRun bool
	body   string
}

func (c call) String() string { return c.verb + " " + c.target }

// is matches a pattern such as "POST pods/*/eviction".
func (c call) is(pattern string) bool {
	matched, _ := path.Match(pattern, c.String())
	return matched
}

func (c call) writes() bool { return c.verb != http.MethodGet && c.verb != "WATCH" && !c.dryRun }

func (c call) removesPod() bool { return c.is("POST pods/*/eviction") || c.is("DELETE pods/*") }

func like(pattern string) func(call) bool {
	return func(c call) bool { return c.is(pattern) && !c.dryRun }
}

func evictionOf(member string) func(call) bool { return like("POST pods/" + member + "/eviction") }

// interceptor runs before each call. With an error, the call is not made.
type interceptor func(*operator, call) error

var (
	errKilled  = errors.New("the operator has been killed")
	errOffline = errors.New("the request timed out")
)

// operator is one run of the operator: a manager with a cache and a memory of its own.
type operator struct {
	release
	ns      *namespace
	cache   client.Reader
	metrics *controllers.Metrics
	cancel  context.CancelFunc
	killed  atomic.Bool
	stopped chan struct{}

	lock sync.Mutex
	// heldBack are the resources whose watches deliver nothing, until caughtUp is closed.
	heldBack []string
	caughtUp chan struct{}
	// began holds, for each pass so far, the cluster as it was read from the cache.
	began []pass
}

type pass struct{ cluster, nudge string }

// start runs one more operator, beside any that is running.
func (ns *namespace) start(r release) *operator {
	ns.t.Helper()
	o := &operator{release: r, ns: ns, stopped: make(chan struct{})}
	watches := []string{ns.name}
	if r.watches != nil {
		watches = *r.watches
	}
	restConfig := rest.CopyConfig(operatorConfig)
	restConfig.Wrap(func(next http.RoundTripper) http.RoundTripper { return tappedTransport{next, o} })
	manager, err := ctrl.NewManager(restConfig, ctrl.Options{
		Cache:          controllers.CacheOptions(watches),
		Metrics:        metricsserver.Options{BindAddress: "0"},
		Controller:     config.Controller{SkipNameValidation: new(true)},
		MapperProvider: func(*rest.Config, *http.Client) (meta.RESTMapper, error) { return api.RESTMapper(), nil },
		Logger:         funcr.New(func(_, line string) { ns.record(func(r *record) { r.log = append(r.log, line) }) }, funcr.Options{LogTimestamp: true}),
	})
	ns.Expect(err).NotTo(HaveOccurred())
	podDefaults, err := render.ParsePodDefaults(r.podDefaults)
	ns.Expect(err).NotTo(HaveOccurred())
	reconciler := &controllers.Reconciler{
		Client: tappedClient{manager.GetClient(), o}, APIReader: manager.GetAPIReader(),
		Recorder: tappedRecorder{manager.GetEventRecorder("holdfast"), o},
		Engines: map[v1alpha1.Engine]engine.Engine{
			v1alpha1.Valkey: o.engine(valkey.Valkey), v1alpha1.Redis: o.engine(valkey.Redis),
		},
		Environment: render.Environment{PodDefaults: podDefaults}, Version: r.version, MaxConcurrentRollouts: cmp.Or(r.maxRollouts, 10),
	}
	ctx, cancel := context.WithCancel(context.Background())
	o.cancel, o.cache = cancel, manager.GetCache()
	ns.t.Cleanup(o.stop)
	go func() {
		defer close(o.stopped)
		err := reconciler.SetupWithManager(ctx, manager)
		if err == nil {
			o.metrics = reconciler.Metrics
			err = manager.Start(ctx)
		}
		if err != nil && !o.killed.Load() {
			ns.t.Error("the operator has stopped:", err)
		}
	}()
	// A manager that is cancelled before its cache has started never returns.
	select {
	case <-manager.Elected():
	case <-o.stopped:
	}
	return o
}

func (o *operator) engine(flavour valkey.Renderer) engine.Engine {
	return engine.Engine{
		Renderer: alteredRenderer{flavour, o.alter}, Topology: replicated.Topology{}, Driver: tappedDriver{jobStandIn{valkey.Driver{}}, o},
		Maintenance: standInMaintenance,
		Sharded: &engine.Engine{
			Renderer: alteredRenderer{flavour.Sharded(), o.alter}, Topology: sharded.Topology{}, Driver: tappedDriver{valkey.ClusterDriver{}, o},
		},
	}
}

// kill lets the operator make no further call.
func (o *operator) kill() {
	o.killed.Store(true)
	o.cancel()
}

func (o *operator) stop() {
	o.kill()
	<-o.stopped
}

// lag holds back what the operator's cache would learn of some resources, until the function returned is called.
func (o *operator) lag(resources ...string) (catchUp func()) {
	o.lock.Lock()
	defer o.lock.Unlock()
	caughtUp := make(chan struct{})
	o.heldBack, o.caughtUp = resources, caughtUp
	return func() { close(caughtUp) }
}

func (o *operator) passesOver(cluster string) []pass {
	o.lock.Lock()
	defer o.lock.Unlock()
	return slices.DeleteFunc(slices.Clone(o.began), func(p pass) bool { return p.cluster != cluster })
}

// admit stands before every call.
func (o *operator) admit(c call) error {
	if o.killed.Load() {
		return errKilled
	}
	if intercept := o.ns.interceptor.Load(); intercept != nil && *intercept != nil {
		if err := (*intercept)(o, c); err != nil {
			return err
		}
	}
	o.ns.record(func(r *record) { r.calls = append(r.calls, c) })
	return nil
}

type tappedTransport struct {
	next     http.RoundTripper
	operator *operator
}

func (t tappedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	query := request.URL.Query()
	c := call{verb: request.Method, target: path.Base(request.URL.Path), dryRun: query.Has("dryRun")}
	if _, namespaced, found := strings.Cut(request.URL.Path, "/namespaces/"); found {
		_, c.target, _ = strings.Cut(namespaced, "/")
	}
	if strings.HasPrefix(c.target, "events") {
		return t.next.RoundTrip(request) // they are sent in the background, so tappedRecorder counts them
	}
	if query.Has("watch") {
		c.verb = "WATCH"
	}
	if request.GetBody != nil {
		body, _ := request.GetBody() // it is in memory
		text, _ := io.ReadAll(body)
		c.body = string(text)
	}
	if err := t.operator.admit(c); err != nil {
		return nil, err
	}
	response, err := t.next.RoundTrip(request)
	if err == nil && c.verb == "WATCH" {
		response.Body = laggingStream{response.Body, t.operator, c.target, request.Context().Done()}
	}
	return response, err
}

type laggingStream struct {
	io.ReadCloser
	operator *operator
	resource string
	done     <-chan struct{}
}

func (s laggingStream) Read(into []byte) (int, error) {
	n, err := s.ReadCloser.Read(into)
	s.operator.lock.Lock()
	held, caughtUp := slices.Contains(s.operator.heldBack, s.resource), s.operator.caughtUp
	s.operator.lock.Unlock()
	if held {
		select {
		case <-caughtUp:
		case <-s.done:
		}
	}
	return n, err
}

// tappedClient counts passes, each of which begins by reading its cluster from the cache.
type tappedClient struct {
	client.Client
	operator *operator
}

func (c tappedClient) Get(ctx context.Context, key client.ObjectKey, into client.Object, options ...client.GetOption) error {
	err := c.Client.Get(ctx, key, into, options...)
	if _, begins := into.(*v1alpha1.StatefulCluster); begins {
		c.operator.lock.Lock()
		defer c.operator.lock.Unlock()
		c.operator.began = append(c.operator.began, pass{key.Name, into.GetAnnotations()[nudgeAnnotation]})
	}
	return err
}

type tappedRecorder struct {
	next     events.EventRecorder
	operator *operator
}

func (r tappedRecorder) Eventf(regarding, related runtime.Object, kind, reason, action, note string, args ...any) {
	if !r.operator.killed.Load() {
		told := fmt.Sprintf("%s %s: %s", kind, reason, fmt.Sprintf(note, args...))
		r.operator.ns.record(func(r *record) { r.calls = append(r.calls, call{verb: "EVENT", target: told}) })
		r.next.Eventf(regarding, related, kind, reason, action, note, args...)
	}
}

type tappedDriver struct {
	next     engine.Driver
	operator *operator
}

// Observe makes a read that is intercepted look like a server that cannot be reached.
func (d tappedDriver) Observe(ctx context.Context, at engine.Endpoints) map[engine.ID]engine.Server {
	servers := d.next.Observe(ctx, at)
	for id := range servers {
		if err := d.operator.admit(call{verb: http.MethodGet, target: "servers/" + string(id)}); err != nil {
			servers[id] = engine.Server{Contact: engine.Unreachable, Error: err.Error()}
		}
	}
	return servers
}

func (d tappedDriver) Do(ctx context.Context, at engine.Endpoints, op engine.Op) error {
	if err := d.operator.admit(call{verb: "DO", target: op.String()}); err != nil {
		return err
	}
	at.Service = netip.AddrPort{} // no proxy runs here, and that address is not a loopback one
	return d.next.Do(ctx, at, op)
}

type alteredRenderer struct {
	engine.Renderer
	alter func(engine.Spec, *engine.Content)
}

func (r alteredRenderer) Render(name string, spec engine.Spec) (engine.Content, error) {
	content, err := r.Renderer.Render(name, spec)
	if err == nil && r.alter != nil {
		r.alter(spec, &content)
	}
	return content, err
}
