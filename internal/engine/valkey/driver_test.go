package valkey_test

import (
	"context"
	"net"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/redis/go-redis/v9"

	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/tests/servers"
)

// What each op does to the servers' state is in the simulator's contract. These tests are about clients, and about failure.

const primary, replica engine.ID = "primary", "replica"

func withPair(t *testing.T, test func(*testing.T, *WithT, *servers.Group)) {
	t.Helper()
	for program := range servers.Programs {
		t.Run(program, func(t *testing.T) {
			t.Parallel()
			g, group := NewWithT(t), servers.NewGroup(t, program, true, nil)
			g.SetDefaultEventuallyTimeout(servers.Patience)
			group.Start(primary, true)
			group.Start(replica, false)
			g.Expect(group.Do(engine.Follow{Member: replica, Primary: primary})).To(Succeed())
			g.Expect(group.Client(primary).Set(t.Context(), "first", "", 0).Err()).To(Succeed())
			g.Eventually(group.Observe).WithArguments(replica).Should(And(HaveField("Linked", true), HaveField("Keys", int64(1))))
			g.Eventually(group.Observe).WithArguments(primary).Should(HaveField("Followers", ConsistOf(replica)))
			test(t, g, group)
		})
	}
}

func TestAHandoverUnderBusyWritersLosesNoAcknowledgedWrite(t *testing.T) {
	withPair(t, func(t *testing.T, g *WithT, group *servers.Group) {
		var (
			next, acknowledged atomic.Int64
			writers            sync.WaitGroup
		)
		client := group.Client(primary)
		for range 4 {
			writers.Go(func() {
				for client.Set(t.Context(), strconv.FormatInt(next.Add(1), 10), "", 0).Err() == nil {
					acknowledged.Add(1)
				}
			})
		}
		g.Eventually(acknowledged.Load).Should(BeNumerically(">", 100))

		g.Expect(group.Do(engine.Handover{From: primary, To: replica})).To(Succeed())
		writers.Wait()

		g.Expect(group.Observe(replica)).To(And(HaveField("Primary", true), HaveField("Keys", BeNumerically(">=", acknowledged.Load()+1))))
	})
}

func TestAStockClientWhoseNodeIsASecondLateToFollowTheServiceSeesNoError(t *testing.T) {
	withPair(t, func(t *testing.T, g *WithT, group *servers.Group) {
		group.Endpoints.Service = group.Endpoints.Members[replica].Address // the operator's own node follows at once
		var followsAt atomic.Pointer[time.Time]
		client := redis.NewClient(&redis.Options{Dialer: func(ctx context.Context, network, _ string) (net.Conn, error) {
			to := primary
			if at := followsAt.Load(); at != nil && time.Now().After(*at) {
				to = replica
			}
			return new(net.Dialer).DialContext(ctx, network, group.Endpoints.Members[to].Address.String())
		}})
		defer client.Close()
		g.Expect(client.Incr(t.Context(), "writes").Err()).To(Succeed())

		followsAt.Store(new(time.Now().Add(time.Second)))
		g.Expect(group.Do(engine.Handover{From: primary, To: replica})).To(Succeed())

		g.Expect(client.Incr(t.Context(), "writes").Result()).To(BeEquivalentTo(2))
	})
}

func TestAHandoverToAReplicaThatCannotCatchUpLeavesThePrimaryWritable(t *testing.T) {
	withPair(t, func(t *testing.T, g *WithT, group *servers.Group) {
		// A paused replica answers the operator, and applies nothing.
		g.Expect(group.Client(replica).Do(t.Context(), "CLIENT", "PAUSE", servers.Patience.Milliseconds(), "WRITE").Err()).To(Succeed())
		client := group.Client(primary)
		g.Expect(client.Set(t.Context(), "unapplied", "", 0).Err()).To(Succeed())

		g.Expect(group.Do(engine.Handover{From: primary, To: replica})).To(MatchError(ContainSubstring("did not take over")))

		g.Expect(client.Set(t.Context(), "after", "", 0).Err()).To(Succeed())
		g.Expect(group.Observe(primary)).To(And(HaveField("Primary", true), HaveField("HandingOver", false)))
		g.Expect(group.Observe(replica).Primary).To(BeFalse())
	})
}

func TestAHandoverThatIsStuckCanBeCancelled(t *testing.T) {
	withPair(t, func(t *testing.T, g *WithT, group *servers.Group) {
		group.Signal(replica, syscall.SIGSTOP)
		heir, client := group.Endpoints.Members[replica].Address, group.Client(primary)
		g.Expect(client.Do(t.Context(), "FAILOVER", "TO", heir.Addr().String(), heir.Port(), "FORCE", "TIMEOUT", 1).Err()).To(Succeed())
		g.Eventually(group.Observe).WithArguments(primary).Should(And(HaveField("HandingOver", true), HaveField("Primary", false)))

		g.Expect(group.Do(engine.CancelHandover{Member: primary})).To(Succeed())
		g.Expect(group.Do(engine.CancelHandover{Member: primary})).To(Succeed())

		g.Expect(client.Set(t.Context(), "after", "", 0).Err()).To(Succeed())
	})
}

func TestAPrimaryThatStepsDownClosesItsClientsConnections(t *testing.T) {
	withPair(t, func(t *testing.T, g *WithT, group *servers.Group) {
		connection := group.Client(primary).Conn()
		g.Expect(connection.Ping(t.Context()).Err()).To(Succeed())

		g.Expect(group.Do(engine.Follow{Member: primary})).To(Succeed())

		g.Expect(connection.Ping(t.Context()).Err()).To(HaveOccurred())
	})
}

func TestAPrimaryThatCannotSaveSaysSo(t *testing.T) {
	withPair(t, func(t *testing.T, g *WithT, group *servers.Group) {
		client := group.Client(primary)
		g.Expect(client.ConfigSet(t.Context(), "save", "3600 1").Err()).To(Succeed())
		g.Expect(os.RemoveAll(client.ConfigGet(t.Context(), "dir").Val()["dir"])).To(Succeed())
		g.Eventually(func() error { return client.BgSave(t.Context()).Err() }).Should(Succeed())

		g.Eventually(group.Observe).WithArguments(primary).Should(HaveField("DiskError", HavePrefix("MISCONF")))
	})
}

func TestAServerThatIsSlowOrRefusesThePasswordIsNotTakenForDead(t *testing.T) {
	withPair(t, func(_ *testing.T, g *WithT, group *servers.Group) {
		group.Signal(primary, syscall.SIGSTOP)
		group.Endpoints.Members[replica] = engine.Endpoint{Address: group.Endpoints.Members[replica].Address, Password: "mistaken"}

		g.Expect(group.Observe(primary).Contact).To(Equal(engine.Silent))
		g.Expect(group.Observe(replica)).To(And(HaveField("Contact", engine.Silent), HaveField("Error", Not(ContainSubstring("mistaken")))))
	})
}
