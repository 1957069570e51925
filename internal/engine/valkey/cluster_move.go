package valkey

import (
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"

	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/engine/resp"
)

const (
	// moveTime is how long a move goes on sending keys.
	moveTime = time.Second
	// keysAtOnce bounds how long MIGRATE keeps a server from its clients.
	keysAtOnce = 500
	// keyTimeout is how long a large key may take.
	keyTimeout = 30 * time.Second
)

func move(ctx context.Context, target engine.Endpoint, op engine.Move, from, to *conn) error {
	if err := copyFunctions(ctx, from, to); err != nil {
		return err
	}
	if op.Streamed {
		return stream(ctx, target, op.Slots, from, to)
	}
	return migrate(ctx, target, op.Slots, from, to)
}

// migrate moves slots key by key, which every supported server can, and which can be taken up again at any point.
func migrate(ctx context.Context, target engine.Endpoint, slots engine.Slots, from, to *conn) error {
	from.Client, to.Client = from.Client.WithTimeout(keyTimeout), to.Client.WithTimeout(keyTimeout)
	sender, err := from.Client.ClusterMyID(ctx).Result()
	if err != nil {
		return err
	}
	gossip, err := to.gossip(ctx, nil)
	if err != nil {
		return err
	}
	// A receiver hears no gossip about the slots, and refuses their keys if it saw their owner deposed.
	receiver, ownerless := string(gossip.Self), gossip.Unclaimed(slots)
	// The receiver is told first, each time: it must take a client that the sender has sent on.
	if err := to.Pipe(ctx, append(setSlots(ownerless, "NODE", sender), setSlots(slots, "IMPORTING", sender)...)...); err != nil {
		return err
	}
	if err := from.Pipe(ctx, setSlots(slots, "MIGRATING", receiver)...); err != nil {
		return err
	}
	emptied, err := from.sendKeys(ctx, slots, target)
	if len(emptied) == 0 {
		return err
	}
	// An operator that is asked to stop does not leave the two disagreeing.
	ctx = context.WithoutCancel(ctx)
	if told := to.Pipe(ctx, setSlots(emptied, "NODE", receiver)...); told != nil {
		return errors.Join(err, told)
	}
	return errors.Join(err, from.Pipe(ctx, setSlots(emptied, "NODE", receiver)...))
}

func setSlots(slots engine.Slots, state, node string) (commands [][]any) {
	for slot := range slots.All {
		commands = append(commands, []any{"CLUSTER", "SETSLOT", slot, state, node})
	}
	return commands
}

// sendKeys returns the slots that it has emptied in its time.
func (c *conn) sendKeys(ctx context.Context, slots engine.Slots, to engine.Endpoint) (emptied engine.Slots, err error) {
	deadline := time.Now().Add(moveTime)
	for slot := range slots.All {
		for {
			keys, err := c.Client.ClusterGetKeysInSlot(ctx, slot, keysAtOnce).Result()
			if err != nil || len(keys) > 0 && time.Now().After(deadline) {
				return emptied, err
			}
			if len(keys) == 0 {
				break
			}
			// Where both have a key, clients have been served the sender's.
			command := []any{
				"MIGRATE", to.Address.Addr().String(), to.Address.Port(), "", 0, keyTimeout.Milliseconds(),
				"REPLACE", "AUTH2", resp.OperatorUser, string(to.Password), "KEYS",
			}
			for _, key := range keys {
				command = append(command, key)
			}
			if err := c.Do(ctx, command); err != nil {
				return emptied, err
			}
		}
		emptied = emptied.Plus(engine.Slots{{First: slot, Last: slot}})
	}
	return emptied, nil
}

// copyFunctions gives a new shard the function libraries that clients have loaded into the others.
func copyFunctions(ctx context.Context, from, to *conn) error {
	libraries, err := to.Client.FunctionList(ctx, redis.FunctionListQuery{}).Result()
	if err != nil || len(libraries) > 0 {
		return err
	}
	dump, err := from.Client.FunctionDump(ctx).Result()
	if err != nil {
		return err
	}
	return to.Client.FunctionRestore(ctx, dump).Err()
}
