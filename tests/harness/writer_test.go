package harness

import (
	"testing"

	. "github.com/onsi/gomega"
)

// Every claim that nothing was lost rests on this count.
func TestWritesThatTheServerLacksAreCounted(t *testing.T) {
	g := NewWithT(t)
	// SETBIT counts from the highest bit of the first byte.
	bits := []byte{0b1010_0000, 0b0000_0001}
	g.Expect(unset(bits, []int64{0, 2, 15})).To(BeZero())
	g.Expect(unset(bits, []int64{0, 1, 7, 15})).To(Equal(2), "holes")
	g.Expect(unset(bits, []int64{15, 16, 1000})).To(Equal(2), "a lost tail")
	g.Expect(unset(nil, []int64{0, 1, 2})).To(Equal(3), "a lost key")
}
