//go:build unix

package main

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// samples are the costs of each contestant's turns on one workload.
type samples map[string][]cost

func (s samples) add(name string, c cost) { s[name] = append(s[name], c) }

// mean sums up the turns of one process. A median would leave out the turns in which its collector ran.
func mean(turns []cost) (average cost) {
	for _, turn := range turns {
		average.cpu += turn.cpu / time.Duration(len(turns))
		average.fileBytes += turn.fileBytes / int64(len(turns))
		average.peakBytes = max(average.peakBytes, turn.peakBytes)
	}
	return average
}

// outOfMemory stands for a contestant that finished none of its turns.
const outOfMemory = "out of memory"

// middle returns the run with the median CPU time.
func middle(runs []cost) cost {
	if len(runs) == 0 {
		return cost{}
	}
	return slices.SortedFunc(slices.Values(runs), func(a, b cost) int { return cmp.Compare(a.cpu, b.cpu) })[len(runs)/2]
}

// A scoreboard has a row for each contestant, and a column for each workload.
type scoreboard struct {
	contestants []contestant // the first is the one that the others are compared with
	workloads   []string
	costs       map[string]samples // by workload
}

// column adds a workload, and returns the place for its costs.
func (b *scoreboard) column(workload string) samples {
	b.workloads = append(b.workloads, workload)
	b.costs[workload] = samples{}
	return b.costs[workload]
}

// print writes the Markdown tables of docs/performance.md.
func (b *scoreboard) print(summarize func([]cost) cost) {
	b.printTable("CPU in ms", summarize, func(c, first cost) string {
		text := fmt.Sprintf("%.0f", c.cpu.Seconds()*1000)
		if c == first {
			return text
		}
		return fmt.Sprintf("%s (%.1f)", text, c.cpu.Seconds()/first.cpu.Seconds())
	})
	b.printTable("Peak memory / output, in MB", summarize, func(c, _ cost) string {
		return fmt.Sprintf("%.0f / %.2f", float64(c.peakBytes)/megabyte, float64(c.fileBytes)/megabyte)
	})
}

func (b *scoreboard) printTable(title string, summarize func([]cost) cost, cell func(c, first cost) string) {
	printHead(append([]string{title}, b.workloads...)...)
	for _, c := range b.contestants {
		cells := []string{c.name}
		for _, workload := range b.workloads {
			costs := b.costs[workload]
			if len(costs[c.name]) == 0 {
				cells = append(cells, outOfMemory)
				continue
			}
			cells = append(cells, cell(summarize(costs[c.name]), summarize(costs[b.contestants[0].name])))
		}
		printRow(cells...)
	}
	fmt.Println()
}
