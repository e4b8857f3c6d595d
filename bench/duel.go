//go:build unix

package main

import (
	"cmp"
	"fmt"
	"slices"
)

func printDuelHead() {
	printHead("Work", "Time", "CPU", "Peak memory", "DuckDB's time", "Its CPU", "Its peak memory", "Times its speed")
}

// duel has ttlarchive and DuckDB take turns at the same work, and prints the median run of each.
func (s *session) duel(work string, turn func() (ours, theirs outcome, _ error)) error {
	if !s.only.MatchString(work) {
		return nil
	}
	ourRuns, theirRuns := make([]outcome, s.runs), make([]outcome, s.runs)
	for i := range s.runs {
		var err error
		if ourRuns[i], theirRuns[i], err = turn(); err != nil {
			return err
		}
	}
	ours, theirs := median(ourRuns), median(theirRuns)
	printRow(work, seconds(ours.Wall), seconds(ours.CPU), megabytes(ours.PeakBytes),
		seconds(theirs.Wall), seconds(theirs.CPU), megabytes(theirs.PeakBytes),
		fmt.Sprintf("%.1f", theirs.Wall.Seconds()/ours.Wall.Seconds()))
	return nil
}

func median(runs []outcome) outcome {
	slices.SortFunc(runs, func(a, b outcome) int { return cmp.Compare(a.Wall, b.Wall) })
	return runs[len(runs)/2]
}
