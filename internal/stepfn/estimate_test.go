package stepfn

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"ttlarchive/internal/compact"
	"ttlarchive/internal/erase"
	"ttlarchive/internal/job"
	"ttlarchive/internal/verify"
)

func projectFile(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile("../../" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func TestTheEstimateIsForTheTemplatesWorker(t *testing.T) {
	template := projectFile(t, "template.yaml")
	memory := regexp.MustCompile(`(?s)\n  WorkerFunction:\n.*?MemorySize: (\d+)`).FindStringSubmatch(template)
	if memory == nil || memory[1] != fmt.Sprint(workerMB) {
		t.Errorf("WorkerFunction's MemorySize is not %d: change workerMB, and the figures in docs/cost.md", workerMB)
	}
	if !strings.Contains(template, "Architectures: [x86_64]") {
		t.Error("the functions are not x86_64: change dollarsPerGBSecond, and the figures in docs/cost.md")
	}
}

func TestTheCostGuideGivesTheEstimates(t *testing.T) {
	const workers = 100
	guide := projectFile(t, "docs/cost.md")
	erasure := Task{Erase: new(erase.Erasure)}
	for _, c := range []struct {
		name   string
		task   Task
		most   bool
		passes []pass
	}{
		{"`erase`, with few matching files", erasure, false, []pass{scanning}},
		{"`erase`, with a match in every file", erasure, true, []pass{scanning, replacing, scanning}},
		{"`verify`", Task{Verify: new(verify.Options)}, false, []pass{verifying}},
		{"`compact --rewrite`", Task{Compact: &compact.Options{Rewrite: true}}, false, []pass{replacing}},
	} {
		figures := func(terabytes int) (dollars, minutes float64) {
			work := job.Load{Tasks: 4000 * terabytes, Files: 4000 * terabytes, Bytes: 1e12 * int64(terabytes)}
			for _, p := range c.passes {
				minutes += load(work).seconds(p) / workers / 60
			}
			if c.most {
				return estimateOf(c.task, work).MostDollars, minutes
			}
			return estimateOf(c.task, work).Dollars, minutes
		}
		dollars, minutes := figures(1)
		manyDollars, manyMinutes := figures(100)
		row := fmt.Sprintf("| %s | $%.2f | %.0f min | $%.0f | %.0f h |",
			c.name, dollars, minutes, manyDollars, manyMinutes/60)
		if !strings.Contains(guide, row) {
			t.Errorf("docs/cost.md lacks the row\n%s", row)
		}
	}
}
