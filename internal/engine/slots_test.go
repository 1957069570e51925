package engine_test

import (
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	"pgregory.net/rapid"

	"holdfast.dev/holdfast/internal/engine"
)

// anySlots are near the ends of the range, so that they often touch, overlap and reach those.
var anySlots = rapid.Map(
	rapid.SliceOf(rapid.OneOf(rapid.IntRange(0, 12), rapid.IntRange(engine.SlotCount-6, engine.SlotCount-1))),
	func(list []int) []int { return slices.Compact(slices.Sorted(slices.Values(list))) })

// spansOf returns the one way to write a sorted list.
func spansOf(list []int) (spans engine.Slots) {
	for _, slot := range list {
		if last := len(spans) - 1; last >= 0 && spans[last].Last == slot-1 {
			spans[last].Last = slot
		} else {
			spans = append(spans, engine.Span{First: slot, Last: slot})
		}
	}
	return spans
}

func TestSlotsBehaveAsSortedLists(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, b, n := anySlots.Draw(t, "a"), anySlots.Draw(t, "b"), rapid.IntRange(-1, 20).Draw(t, "n")
		g, slots := NewWithT(t), spansOf(a)
		g.Expect(slots.Plus(spansOf(b))).To(Equal(spansOf(slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b)))))))
		g.Expect(slots.Minus(spansOf(b))).To(Equal(spansOf(slices.DeleteFunc(slices.Clone(a), func(slot int) bool { return slices.Contains(b, slot) }))))
		g.Expect(slots.Lowest(n)).To(Equal(spansOf(a[:min(max(n, 0), len(a))])))
		g.Expect(slots.Has(n)).To(Equal(slices.Contains(a, n)))
		g.Expect(slots.Count()).To(Equal(len(a)))
		g.Expect(slices.Collect(slots.All)).To(HaveExactElements(a))
		g.Expect(slots).To(Equal(spansOf(a)), "none of that changes them")
	})
}
