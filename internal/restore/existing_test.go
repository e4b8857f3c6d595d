package restore

import (
	"testing"

	"ttlarchive/internal/restore/restoretest"
)

func TestCountOfExistingItemsIsBounded(t *testing.T) {
	const live = 300
	table := new(restoretest.Table)
	endpoint := table.Start(t)
	wantOutcome(t, randomJob(t, endpoint, live, 1), Outcome{Restored: live})
	// The live items come first, so the first keys alone would give 900.
	for items, margin := range map[int]int64{SampleKeys: 0, 3 * SampleKeys: 80} {
		job := randomJob(t, endpoint, items, 1)
		plan, err := job.plan(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		before := table.Reads()
		if err := job.table.countExisting(t.Context(), &plan); err != nil {
			t.Fatal(err)
		}
		reads := table.Reads() - before
		got := *plan.InTable
		if got < live-margin || got > live+margin || plan.InTableEstimated != (margin > 0) || reads != SampleKeys {
			t.Errorf("of %d items: got %d from %d reads, estimated: %t", items, got, reads, plan.InTableEstimated)
		}
	}
}
