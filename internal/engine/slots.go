package engine

import (
	"fmt"
	"slices"
	"strings"
)

// SlotCount is how many slots the keys of a sharded database are spread over.
const SlotCount = 16384

// Span is the slots from First to Last, both included.
type Span struct{ First, Last int }

// Slots is a set of slots, as spans that are in order and do not touch.
type Slots []Span

// AllSlots returns every slot.
func AllSlots() Slots { return Slots{{0, SlotCount - 1}} }

// Count returns how many there are.
func (s Slots) Count() (count int) {
	for _, span := range s {
		count += span.Last - span.First + 1
	}
	return count
}

// Has reports whether the slot is among them.
func (s Slots) Has(slot int) bool {
	return slices.ContainsFunc(s, func(span Span) bool { return span.First <= slot && slot <= span.Last })
}

// Minus returns those that are not among others.
func (s Slots) Minus(others Slots) (rest Slots) {
	for _, span := range s {
		for _, other := range others {
			if other.First <= span.Last && other.Last >= span.First {
				if other.First > span.First {
					rest = append(rest, Span{span.First, other.First - 1})
				}
				span.First = other.Last + 1
			}
		}
		if span.First <= span.Last {
			rest = append(rest, span)
		}
	}
	return rest
}

// Plus returns them together with others.
func (s Slots) Plus(others Slots) Slots { return AllSlots().Minus(AllSlots().Minus(s).Minus(others)) }

// Lowest returns the first n of them, or all if there are fewer.
func (s Slots) Lowest(n int) (lowest Slots) {
	for _, span := range s {
		if n > 0 {
			lowest = append(lowest, Span{span.First, min(span.Last, span.First+n-1)})
		}
		n -= span.Last - span.First + 1
	}
	return lowest
}

// All yields each slot.
func (s Slots) All(yield func(int) bool) {
	for _, span := range s {
		for slot := span.First; slot <= span.Last; slot++ {
			if !yield(slot) {
				return
			}
		}
	}
}

func (s Slots) String() string {
	spans := make([]string, len(s))
	for i, span := range s {
		spans[i] = fmt.Sprintf("%d-%d", span.First, span.Last)
	}
	return strings.Join(spans, ",")
}
