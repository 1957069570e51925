package m3db

import (
	"context"
	"errors"
	"net/http"
	"time"

	"holdfast.dev/holdfast/internal/engine"
)

// registry is the namespaces that exist.
type registry struct {
	Namespaces map[string]struct {
		StagingState struct{ Status string }
	}
}

func (c client) registry(ctx context.Context) (registry, error) {
	var reply struct{ Registry registry }
	err := c.admin(ctx, http.MethodGet, namespacePath, nil, &reply)
	return reply.Registry, err
}

// chores returns what has yet to be done for the spec's namespaces.
func (r registry) chores(namespaces []namespace) (chores []engine.Chore) {
	for _, ns := range namespaces {
		switch stored, exists := r.Namespaces[ns.name]; {
		case !exists:
			// No shard becomes available without one.
			chores = append(chores, engine.Chore{Name: ns.createChore(), Urgency: engine.AtOnce})
		case stored.StagingState.Status != "READY":
			chores = append(chores, engine.Chore{Name: ns.openChore(), Urgency: engine.WhenWhole})
		}
	}
	return chores
}

func (ns namespace) createChore() string { return "create the namespace " + ns.name }
func (ns namespace) openChore() string   { return "open the namespace " + ns.name + " to clients" }

func (c client) createNamespace(ctx context.Context, ns namespace) error {
	err := c.admin(ctx, http.MethodPost, namespacePath, object{"name": ns.name, "options": ns.options()}, nil)
	if errors.Is(err, status(http.StatusConflict)) {
		return nil
	}
	return err
}

func (c client) openNamespace(ctx context.Context, ns namespace) error {
	return c.admin(ctx, http.MethodPost, namespacePath+"/ready", object{"name": ns.name}, nil)
}

func (ns namespace) options() object {
	buffer := min(10*time.Minute, ns.blockSize/2).String()
	aggregation := object{"aggregated": false}
	if ns.resolution > 0 {
		aggregation = object{"aggregated": true, "attributes": object{
			"resolutionDuration": ns.resolution.String(), "downsampleOptions": object{"all": true},
		}}
	}
	return object{
		"bootstrapEnabled": true, "flushEnabled": true, "writesToCommitLog": true, "cleanupEnabled": true, "snapshotEnabled": true,
		"repairEnabled": true,
		// Without these, a late sample is acknowledged and dropped, and a restart can take quiet series out of the index.
		"coldWritesEnabled": true,
		"retentionOptions": object{
			"retentionPeriodDuration": ns.retention.String(), "blockSizeDuration": ns.blockSize.String(),
			"bufferPastDuration": buffer, "bufferFutureDuration": buffer,
		},
		"indexOptions":       object{"enabled": true, "blockSizeDuration": ns.blockSize.String()},
		"aggregationOptions": object{"aggregations": []object{aggregation}},
	}
}
