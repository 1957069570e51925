package integration

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/engine/valkey"
	"holdfast.dev/holdfast/tests/secrets"
)

const (
	// unreadyAfter is the readiness probe's period times its threshold.
	unreadyAfter = 3 * time.Second
	// preStopLimit is how long the preStop hook holds a primary back.
	preStopLimit = 20 * time.Second
	// crashBackoff doubles with each crash, as a kubelet's does.
	crashBackoff = 2 * time.Second
)

// server is a stand-in for the database container of one pod. It runs the pod's own start script, with folders for its mounts.
// The readiness probe and the preStop hook are imitated, as a shell and a client for each would take most of the CPU.
// The real probe runs only until it has passed, after a start or a change of the Secrets.
type server struct {
	pod        types.UID
	root, data string
	address    netip.Addr
	size       *corev1.ResourceRequirements

	// synced are the pod's annotations as of the last mount.
	synced map[string]string
	probed bool

	env     []string
	starts  int32
	process *exec.Cmd
	exited  chan struct{}
	output  *bytes.Buffer
	client  *redis.Client

	started, lastReady, stopping time.Time
	// ended is how the process last ended, once that has been noticed.
	ended *corev1.ContainerStateTerminated
}

func (s *server) running() bool {
	if s == nil || s.process == nil {
		return false
	}
	select {
	case <-s.exited:
		return false
	default:
		return true
	}
}

// kill ends the server and whatever it has forked.
func (s *server) kill() {
	if s.running() {
		_ = syscall.Kill(-s.process.Process.Pid, syscall.SIGKILL)
		<-s.exited
	}
}

// tend starts the server where a kubelet would, and returns the container's status.
func (s *server) tend(ctx context.Context, pod *corev1.Pod) corev1.ContainerStatus {
	if s.process != nil && !s.running() {
		s.ended = &corev1.ContainerStateTerminated{
			ExitCode: int32(s.process.ProcessState.ExitCode()), Reason: "Error", Message: s.output.String(),
			StartedAt: metav1.NewTime(s.started).Rfc3339Copy(), FinishedAt: metav1.Now().Rfc3339Copy(),
		}
		s.process = nil
	}
	db := pod.Spec.Containers[0]
	status := corev1.ContainerStatus{Name: db.Name, Image: db.Image, LastTerminationState: corev1.ContainerState{Terminated: s.ended}}
	switch {
	case s.process != nil:
	case db.Image == missingImage:
		status.State.Waiting = &corev1.ContainerStateWaiting{Reason: "ErrImagePull", Message: "failed to pull " + db.Image}
	case s.starts > 1 && time.Since(s.started) < crashBackoff<<(s.starts-2):
		status.State.Waiting = &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}
	default:
		if err := s.start(ctx, pod); err != nil {
			status.State.Waiting = &corev1.ContainerStateWaiting{Reason: "CreateContainerConfigError", Message: err.Error()}
		}
	}
	if status.RestartCount = max(0, s.starts-1); s.process != nil {
		status.State.Running = &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(s.started).Rfc3339Copy()}
		status.Ready = s.ready(ctx, pod)
	}
	return status
}

// relocate moves the mounts and the address that a text names.
func (s *server) relocate(text string) string {
	return strings.NewReplacer("/data", s.data, "/etc/holdfast", s.root, "/run/holdfast", s.root, "-h 127.0.0.1", "-h "+s.address.String()).Replace(text)
}

func (s *server) command(argv []string) *exec.Cmd {
	command := exec.Command(argv[0], argv[1], s.relocate(argv[2]))
	command.Dir, command.Env = s.data, s.env
	return command
}

// mount brings the pod's Secrets up to date. Like a kubelet, it does so when the pod's annotations change;
// unlike one, it does not also do so once a minute.
func (s *server) mount(ctx context.Context, pod *corev1.Pod) error {
	var unread error
	changed, err := secrets.Mount(pod.Spec, func(name string) map[string]string {
		secret, keys := &corev1.Secret{}, map[string]string{}
		unread = errors.Join(unread, client.IgnoreNotFound(api.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: name}, secret)))
		for key, value := range secret.Data {
			keys[key] = string(value)
		}
		return keys
	}, s.relocate)
	s.synced, s.probed = maps.Clone(pod.Annotations), s.probed && !changed
	return errors.Join(err, unread)
}

func environment(ctx context.Context, pod *corev1.Pod, address netip.Addr) (map[string]string, error) {
	values := map[string]string{"PATH": os.Getenv("PATH")}
	for _, env := range pod.Spec.Containers[0].Env {
		switch from := env.ValueFrom; {
		case from == nil:
			values[env.Name] = env.Value
		case from.FieldRef != nil:
			values[env.Name] = map[string]string{"status.podIP": address.String(), "metadata.name": pod.Name}[from.FieldRef.FieldPath]
		case from.SecretKeyRef != nil:
			secret := &corev1.Secret{}
			if err := api.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: from.SecretKeyRef.Name}, secret); err != nil {
				return nil, err
			}
			values[env.Name] = string(secret.Data[from.SecretKeyRef.Key])
		}
	}
	return values, nil
}

func (s *server) start(ctx context.Context, pod *corev1.Pod) error {
	values, err := environment(ctx, pod, s.address)
	if err != nil {
		return err
	}
	if err := s.mount(ctx, pod); err != nil && s.starts == 0 {
		return err
	}
	write := func(name, text string) error { return os.WriteFile(filepath.Join(s.root, name), []byte(text), 0o600) }
	if err := errors.Join(os.MkdirAll(s.root, 0o700), os.MkdirAll(s.data, 0o700),
		write("config", s.relocate(pod.Annotations[engine.ConfigAnnotation])+fmt.Sprintf("bind %[1]s\nbind-source-addr %[1]s\n", s.address)),
		write("lone", pod.Annotations[engine.LoneAnnotation]), write("name", pod.Name),
	); err != nil {
		return err
	}

	s.env = nil
	for name, value := range values {
		s.env = append(s.env, name+"="+value)
	}
	process, exited, output := s.command(pod.Spec.Containers[0].Command), make(chan struct{}), &bytes.Buffer{}
	process.Stdout, process.Stderr = output, output
	process.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if err := process.Start(); err != nil {
		return err
	}
	options := optionsFor(filepath.Join(s.root, "server.sock"), "holdfast", values["HOLDFAST_OPERATOR_PASSWORD"])
	options.Network = "unix"
	connection := redis.NewClient(options)
	go func() {
		_ = process.Wait() // its state tells how it ended
		_ = connection.Close()
		close(exited)
	}()
	s.process, s.exited, s.output, s.client = process, exited, output, connection
	s.starts, s.started, s.lastReady, s.probed = s.starts+1, time.Now(), time.Time{}, false
	return nil
}

func connect(address, user, password string) *redis.Client {
	return redis.NewClient(optionsFor(fmt.Sprintf("%s:%d", address, valkey.Port), user, password))
}

func optionsFor(address, user, password string) *redis.Options {
	return &redis.Options{
		Addr: address, Username: user, Password: password,
		Protocol: 2, DisableIdentity: true, MaxRetries: -1, DialerRetries: 1, ReadTimeout: 10 * time.Second,
		PoolSize: 100, // the client stops dialling after this many refusals
	}
}

// info returns a test for the lines of the server's INFO, and whether it answered.
func (s *server) info(ctx context.Context) (has func(string) bool, answered bool) {
	text, err := s.client.Info(ctx, "persistence", "replication").Result()
	return func(line string) bool { return strings.Contains(text, "\n"+line) }, err == nil
}

func (s *server) ready(ctx context.Context, pod *corev1.Pod) bool {
	if !maps.Equal(s.synced, pod.Annotations) {
		_ = s.mount(ctx, pod) // a running container keeps the files that it has
	}
	has, _ := s.info(ctx)
	serves := has("loading:0") && (has("role:master") || has("master_link_status:up"))
	if (serves || has("slave_priority:0")) && !s.probed { // a link to an outside primary may be waiting for a new CA
		s.probed = s.command(pod.Spec.Containers[0].ReadinessProbe.Exec.Command).Run() == nil
	}
	if serves && s.probed {
		s.lastReady = time.Now()
	}
	return time.Since(s.lastReady) < unreadyAfter
}

// stopGently sends SIGTERM, unless the preStop hook would still hold that back.
func (s *server) stopGently(ctx context.Context) {
	if s.stopping.IsZero() {
		s.stopping = time.Now()
	}
	has, answered := s.info(ctx)
	needed := !answered || has("role:master") && !has("connected_slaves:0") || has("master_failover_state:failover-in-progress") ||
		has("aof_rewrite_in_progress:1") || has("aof_rewrite_scheduled:1")
	if !needed || time.Since(s.stopping) > preStopLimit {
		_ = s.process.Process.Signal(syscall.SIGTERM) // it may have just ended
	}
}
