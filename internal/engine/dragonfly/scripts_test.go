package dragonfly_test

import (
	"crypto/tls"
	"crypto/x509"
	"syscall"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/client-go/util/cert"

	"holdfast.dev/holdfast/internal/engine"
)

func TestALoneMemberServesItsSnapshotUnasked(t *testing.T) {
	for name, keys := range map[string]int64{"from its volume": 1, "but has none if it is ephemeral": 0} {
		t.Run(name, func(t *testing.T) {
			g := newGroup(t)
			g.spec.Ephemeral = keys == 0
			p := g.newPod()
			p.lone = true
			g.Expect(p.start().do("SET", "k", "v")).To(Succeed())

			p.stop().start()

			g.Expect(p.probe()).To(Succeed())
			g.Expect(p.observe().Keys).To(Equal(keys))
		})
	}
}

func TestOnlyAnOrderlyStopAsThePrimaryCountsAsLeadingToTheEnd(t *testing.T) {
	g := newGroup(t)
	pods := g.formed(2)

	g.Expect(pods[1].stop().start().observe().SteppedDown).To(BeTrue(), "a replica")
	g.Expect(pods[1].stop().start().observe().SteppedDown).To(BeTrue(), "and again, parked")
	g.Expect(pods[0].stop().start().observe().SteppedDown).To(BeFalse(), "the primary")
	g.Expect(pods[0].stop().start().observe().SteppedDown).To(BeFalse(), "and again, parked")
	g.Expect(pods[0].promote()).To(Succeed())
	g.Expect(pods[0].end(syscall.SIGKILL).start().observe().SteppedDown).To(BeTrue(), "a crash")
}

func TestAPrimaryHoldsItsStopUntilItHasHandedOver(t *testing.T) {
	g := newGroup(t)
	pods := g.formed(2)
	hook := make(chan error, 1)
	go func() { hook <- pods[0].run(pods[0].db.Lifecycle.PreStop.Exec) }()

	g.Consistently(hook, "1s").ShouldNot(Receive())
	g.Expect(g.carryOut(engine.Handover{From: pods[0].id, To: pods[1].id})).To(Succeed())
	g.Eventually(hook).Should(Receive(BeNil()))
}

func TestPasswordsRotateWithNoRestartWhateverTheyHold(t *testing.T) {
	const first, second = "a \"b\" 'c' $d \\x41 \xff\n off", "nopass #%s"
	g := newGroup(t)
	g.mount(engine.Mounted{"password": first + "\n"})
	p := g.newPod()
	p.lone = true
	accepted := func() (passwords []string) {
		for _, password := range []string{first, second, "", operatorPassword} {
			if p.client(password).Ping(t.Context()).Err() == nil {
				passwords = append(passwords, password)
			}
		}
		return passwords
	}
	rotate := func(keys engine.Mounted) []string {
		g.mount(keys)
		g.Expect(p.observe().Uptake.Behind).To(BeTrue())
		g.Expect(p.probe()).To(Succeed())
		g.Expect(p.observe().Uptake.Behind).To(BeFalse())
		return accepted()
	}
	p.start()
	g.Expect(accepted()).To(ConsistOf(first))

	g.Expect(rotate(engine.Mounted{"password": second, "previousPassword": first})).To(ConsistOf(first, second))
	g.Expect(rotate(engine.Mounted{"password": first, "previousPassword": ""})).To(ConsistOf(first))

	g.mount(engine.Mounted{"password": "\n"})
	g.Expect(p.probe()).To(Succeed())
	g.Expect(accepted()).To(ConsistOf(first), "an empty password is not taken")

	p.stop().launch()
	g.Eventually(p.exited).Should(BeClosed())
	g.Expect(p.log.String()).To(ContainSubstring("the clients' password is empty"))
}

func TestARotationLeavesAParkedServerParked(t *testing.T) {
	g := newGroup(t)
	p := g.newPod().start()

	g.mount(engine.Mounted{"password": "new"})

	g.Expect(p.probe()).NotTo(Succeed())
	g.Expect(p.observe().Uptake.Behind).To(BeFalse())
	g.Expect(p.client("new").Ping(t.Context()).Err()).To(beShutOut())
}

func TestACertificateIsRenewedWithNoRestart(t *testing.T) {
	g := newGroup(t)
	trusted := x509.NewCertPool()
	issue := func() {
		chain, key, err := cert.GenerateSelfSignedCertKey("db", nil, nil)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(trusted.AppendCertsFromPEM(chain)).To(BeTrue())
		g.mount(engine.Mounted{"tls.crt": string(chain), "tls.key": string(key)})
	}
	issue()
	g.spec.Secrets.TLS, g.tls = "tls", &tls.Config{RootCAs: trusted, ServerName: "db"}
	pods := g.formed(2)
	g.Expect(pods[1].get("k")).To(Equal("v"))

	issue()

	for _, p := range pods {
		g.Expect(p.observe().Uptake.Behind).To(BeTrue())
		g.Expect(p.probe()).To(Succeed())
		g.Expect(p.observe().Uptake.Behind).To(BeFalse())
	}

	g.mount(engine.Mounted{"tls.key": "not a key"})
	g.Expect(pods[0].probe()).To(Succeed())
	g.Expect(pods[0].get("k")).To(Equal("v"), "it keeps the pair that it had")
}
