package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
)

// table keeps measurements in the order in which they were first taken.
type table struct{ rows []*row }

type row struct {
	label, unit string
	samples     []float64
}

func (t *table) add(label, unit string, sample float64) {
	i := slices.IndexFunc(t.rows, func(r *row) bool { return r.label == label })
	if i < 0 {
		i, t.rows = len(t.rows), append(t.rows, &row{label: label, unit: unit})
	}
	t.rows[i].samples = append(t.rows[i].samples, sample)
}

func (t *table) print(w io.Writer) {
	width := 0
	for _, r := range t.rows {
		width = max(width, len(r.label))
	}
	line := func(label, median, least, most string) {
		fmt.Fprintf(w, "| %-*s | %7s | %7s | %7s |\n", width, label, median, least, most)
	}
	line("", "Median", "Least", "Most")
	line(strings.Repeat("-", width), "------:", "------:", "------:")
	for _, r := range t.rows {
		s := slices.Sorted(slices.Values(r.samples))
		line(r.label, r.format((s[(len(s)-1)/2]+s[len(s)/2])/2), r.format(s[0]), r.format(s[len(s)-1]))
	}
}

func (r *row) format(value float64) string {
	decimals := map[string]int{"s": 2, "x": 2}[r.unit]
	return strings.TrimSpace(fmt.Sprintf("%.*f %s", decimals, value, r.unit))
}
