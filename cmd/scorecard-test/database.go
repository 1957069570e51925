package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/operator-framework/api/pkg/manifests"
	"github.com/redis/go-redis/v9"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"holdfast.dev/holdfast/api/v1alpha1"
)

// database is the cluster under test, as it was last read.
type database struct {
	*v1alpha1.StatefulCluster
	kube client.Client
}

// state is what a restart would change.
type state struct {
	Revision string
	Pods     map[string]podState
}

type podState struct {
	UID      types.UID
	Restarts int32
	Deleted  bool
	Marked   bool
}

// createDatabase creates the bundle's example of Valkey with one primary, without the volumes that would outlive it.
func createDatabase(ctx context.Context, kube client.Client) (*database, error) {
	bundle, err := manifests.GetBundleFromDir(bundleDir)
	if err != nil {
		return nil, err
	}
	var examples []v1alpha1.StatefulCluster
	if err := yaml.Unmarshal([]byte(bundle.CSV.Annotations["alm-examples"]), &examples); err != nil {
		return nil, err
	}
	for _, example := range examples {
		if example.Spec.Engine == v1alpha1.Valkey && example.Spec.Shards == 0 {
			example.ObjectMeta = metav1.ObjectMeta{Name: "scorecard-" + rand.String(5)}
			example.Spec.Storage = v1alpha1.Storage{Ephemeral: true}
			return &database{&example, kube}, kube.Create(ctx, &example)
		}
	}
	return nil, errors.New("the bundle has no example of Valkey with one primary")
}

func (db *database) remove(ctx context.Context) error {
	return errors.Join(db.kube.Delete(ctx, db.StatefulCluster), db.kube.DeleteAllOf(ctx, &corev1.Secret{}, db.labels()))
}

func (db *database) labels() client.MatchingLabels {
	return client.MatchingLabels{v1alpha1.ClusterLabel: db.Name}
}

// await reads the cluster until done says so or fails.
func (db *database) await(ctx context.Context, what string, done func(state) (bool, error)) (now state, err error) {
	err = wait.PollUntilContextTimeout(ctx, 250*time.Millisecond, patience, true, func(context.Context) (bool, error) {
		if now, err = db.read(ctx); err != nil {
			return false, err
		}
		return done(now)
	})
	if wait.Interrupted(err) {
		return now, fmt.Errorf("%s did not %s within %s; its conditions are %+v", db.Name, what, patience, db.Status.Conditions)
	}
	return now, err
}

// awaitReady waits until the cluster is Ready on any revision but the one given.
func (db *database) awaitReady(ctx context.Context, notRevision string) (state, error) {
	return db.await(ctx, "become Ready", func(now state) (bool, error) {
		return now.Revision != notRevision && meta.IsStatusConditionTrue(db.Status.Conditions, v1alpha1.ConditionReady), nil
	})
}

func (db *database) read(ctx context.Context) (state, error) {
	fresh := &v1alpha1.StatefulCluster{}
	var pods corev1.PodList
	if err := errors.Join(db.kube.Get(ctx, client.ObjectKey{Name: db.Name}, fresh), db.kube.List(ctx, &pods, db.labels())); err != nil {
		return state{}, err
	}
	db.StatefulCluster = fresh
	now := state{Revision: db.Status.Revision, Pods: map[string]podState{}}
	for _, pod := range pods.Items {
		p := podState{UID: pod.UID, Deleted: pod.DeletionTimestamp != nil, Marked: pod.Annotations[marker] == db.Name}
		for _, container := range pod.Status.ContainerStatuses {
			p.Restarts += container.RestartCount
		}
		now.Pods[pod.Name] = p
	}
	return now, nil
}

// connect returns a client with default options, as an application would have.
func (db *database) connect(ctx context.Context) (*redis.Client, error) {
	var secret corev1.Secret
	if err := db.kube.Get(ctx, client.ObjectKey{Name: db.Name + "-auth"}, &secret); err != nil {
		return nil, err
	}
	return redis.NewClient(&redis.Options{Addr: db.Name + ":6379", Password: string(secret.Data[v1alpha1.PasswordKey])}), nil
}
