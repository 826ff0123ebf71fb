package main

import (
	"fmt"
	"slices"

	"github.com/syncvisor/syncvisor/e2e/testbed"
)

// A series holds one figure from each of several runs.
type series []float64

func (s *series) add(figure float64) { *s = append(*s, figure) }

// summary returns the median and the range.
func (s *series) summary(decimals int, unit string) string {
	sorted := slices.Sorted(slices.Values(*s))
	return fmt.Sprintf("%.[1]*[3]f%[2]s (%.[1]*[4]f–%.[1]*[5]f)", decimals, unit, sorted[len(sorted)/2], sorted[0], sorted[len(sorted)-1])
}

// A comparison holds one figure from both halves of each pair.
type comparison struct{ ratio, measured, reference series }

func (c *comparison) add(t testbed.T, measured, reference float64) {
	t.Logf("%.2f over %.2f", measured, reference)
	c.ratio.add(measured / reference)
	c.measured.add(measured)
	c.reference.add(reference)
}

func (c *comparison) summary(unit string) string {
	return c.ratio.summary(2, "×") + ": " + c.measured.summary(1, unit) + " over " + c.reference.summary(1, unit)
}

// inTurn runs both halves of a pair.
type inTurn func(one, other func())

// eachPair swaps the halves from one pair to the next, since a machine's speed drifts and servers slow down as they fill.
func eachPair(t testbed.T, measure func(t testbed.T, both inTurn)) {
	for pair := range *pairs {
		apart(t, func(t testbed.T) {
			measure(t, func(one, other func()) {
				if pair%2 == 1 {
					one, other = other, one
				}
				one()
				other()
			})
		})
	}
}
