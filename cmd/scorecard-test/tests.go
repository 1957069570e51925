package main

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"holdfast.dev/holdfast/api/v1alpha1"
)

// quiet is how long the pods are watched once the change shows as held.
const quiet = 5 * time.Second

// testFreeze passes if the changed operator reports its change as held, and touches no pod.
func testFreeze(ctx context.Context, db *database, before state) (proof string, err error) {
	var heldAt time.Time
	_, err = db.await(ctx, "report the change as held", func(now state) (bool, error) {
		if now.Revision != before.Revision || !maps.Equal(now.Pods, before.Pods) {
			return false, fmt.Errorf("nobody asked, and the cluster went from %+v to %+v", before, now)
		}
		if held := db.Status.Held; held == nil || !strings.Contains(strings.Join(held.Changes, " "), marker) {
			heldAt = time.Time{}
			return false, nil
		}
		if heldAt.IsZero() {
			heldAt = time.Now()
		}
		return time.Since(heldAt) > quiet, nil
	})
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%d pods kept their UIDs and restart counts. Held: %s", len(before.Pods), strings.Join(db.Status.Held.Changes, "; ")), nil
}

// testRestart passes if one request replaces every pod and applies what was held, and no write fails or is lost.
func testRestart(ctx context.Context, db *database, before state) (proof string, err error) {
	app, err := db.connect(ctx)
	if err != nil {
		return "", err
	}
	defer app.Close()

	var (
		after   state
		written int64
	)
	rolled := make(chan struct{})
	group, running := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		written, err = write(running, app, rolled)
		return err
	})
	group.Go(func() (err error) {
		patch := client.MergeFrom(db.DeepCopy())
		metav1.SetMetaDataAnnotation(&db.ObjectMeta, v1alpha1.RestartAnnotation, "scorecard")
		if err := db.kube.Patch(running, db.StatefulCluster, patch); err != nil {
			return err
		}
		defer close(rolled)
		after, err = db.awaitReady(running, before.Revision)
		return err
	})
	if err := group.Wait(); err != nil {
		return "", err
	}

	for name, was := range before.Pods {
		if now := after.Pods[name]; now.UID == was.UID || !now.Marked || now.Restarts > 0 {
			return "", fmt.Errorf("%s should be a new pod with the held change, and is %+v", name, now)
		}
	}
	kept, err := app.SCard(ctx, key).Result()
	if err != nil {
		return "", err
	}
	if kept != written {
		return "", fmt.Errorf("%d of %d acknowledged writes are lost", written-kept, written)
	}
	return fmt.Sprintf("%d pods were replaced under %d writes, of which none failed and none was lost", len(after.Pods), written), nil
}

const key = "writes"

// write adds numbers to a set until stop closes, so that a write which the client repeats counts once.
func write(ctx context.Context, app *redis.Client, stop <-chan struct{}) (acknowledged int64, err error) {
	for pace := time.Tick(5 * time.Millisecond); ; {
		if err := app.SAdd(ctx, key, acknowledged).Err(); err != nil {
			return acknowledged, fmt.Errorf("write %d failed: %w", acknowledged, err)
		}
		acknowledged++
		select {
		case <-stop:
			return acknowledged, nil
		case <-pace:
		}
	}
}
