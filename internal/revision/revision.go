// Package revision decides what runs. It keeps what the operator has deployed in an append-only log,
// and moves on from it only when the user asks: that is the freeze. It is pure.
package revision

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
)

// ID names a revision. Once stored, it is never computed again.
type ID string

// Revision is every spec that the operator deploys for a cluster.
type Revision struct {
	ID ID `json:"id"`
	// Restarts counts restart requests, so that each makes a new revision.
	Restarts int64          `json:"restarts,omitempty"`
	Content  engine.Content `json:"content"`
	// Spec is what the user had asked for when the revision was made. It is no part of the id.
	Spec v1alpha1.StatefulClusterSpec `json:"spec"`
}

// New returns the revision with that content and restart counter.
func New(content engine.Content, restarts int64, spec v1alpha1.StatefulClusterSpec) Revision {
	spec.ReplicaOf = nil // pods carry their revision, long after a move has ended
	return Revision{ID: ID(digest(restarts, treeOf(content))), Restarts: restarts, Content: content, Spec: spec}
}

// Image is that of the database.
func (r *Revision) Image() string { return database(&r.Content.Pod).Image }

// Commands returns those of the database's container, its probes and its hook.
func (r *Revision) Commands() [][]string {
	db := database(&r.Content.Pod)
	commands := [][]string{db.Command}
	for _, probe := range []*corev1.Probe{db.StartupProbe, db.ReadinessProbe, db.LivenessProbe} {
		if probe != nil && probe.Exec != nil {
			commands = append(commands, probe.Exec.Command)
		}
	}
	if hooks := db.Lifecycle; hooks != nil && hooks.PreStop != nil && hooks.PreStop.Exec != nil {
		commands = append(commands, hooks.PreStop.Exec.Command)
	}
	return commands
}

// database returns the pod's database container, or an empty one that is not in the pod.
func database(pod *corev1.PodTemplateSpec) *corev1.Container {
	for i := range pod.Spec.Containers {
		if container := &pod.Spec.Containers[i]; container.Name == v1alpha1.DatabaseContainer {
			return container
		}
	}
	return &corev1.Container{}
}

// SameSpecs reports whether the pods of two revisions differ by nothing but a restart request.
func SameSpecs(a, b *Revision) bool {
	x, y := &a.Content, &b.Content
	return a.Image() == b.Image() && x.Config.Separator == y.Config.Separator && x.Config.StampLine == y.Config.StampLine &&
		maps.EqualFunc(x.Config.Settings, y.Config.Settings, slices.Equal) && equality.Semantic.DeepEqual(&x.Pod, &y.Pod)
}

// Digest is a short hash of a value's JSON.
func Digest[T any](value T) string { return digest(0, treeOf(value)) }

func podDigest(content engine.Content) string {
	return Digest(engine.Content{Config: content.Config, Pod: content.Pod})
}

func digest(restarts int64, content tree) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%d %s", restarts, mustMarshal(content)))
	return hex.EncodeToString(sum[:5])
}

// zippers are used again, as each takes most of a megabyte.
var zippers = sync.Pool{New: func() any { return gzip.NewWriter(nil) }}

// Pack returns the revision as one line of text. Each pod carries it, so that pods which have lost
// their log, as in a restore, can be adopted exactly as they are.
func (r *Revision) Pack() string {
	var packed bytes.Buffer
	zipper := zippers.Get().(*gzip.Writer) //nolint:forcetypeassert // the pool holds nothing else
	defer zippers.Put(zipper)
	zipper.Reset(&packed)
	_, _ = zipper.Write(mustMarshal(r)) // a bytes.Buffer takes every write
	_ = zipper.Close()
	return base64.StdEncoding.EncodeToString(packed.Bytes())
}

const maxUnpackedBytes = 4 << 20

// Unpack reverses Pack.
func Unpack(packed string) (Revision, error) {
	var r Revision
	unzipped, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(packed)))
	if err == nil {
		err = json.NewDecoder(io.LimitReader(unzipped, maxUnpackedBytes)).Decode(&r)
	}
	if err != nil {
		return Revision{}, fmt.Errorf("unpack revision: %w", err)
	}
	return r, nil
}
