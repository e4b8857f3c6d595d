package job

import (
	"context"
	"crypto/sha256"
	"fmt"
	"hash"
	"slices"
	"sync"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/state"
	"ttlarchive/internal/format"
)

// Quiet remembers the months in which a phase last found nothing to do, so
// that an hourly run reads the progress only of the months that have changed.
type Quiet struct {
	months state.Table[string]
	inputs func(format.Day) string

	mu      sync.Mutex
	changed []archive.Day
}

// ChangedDays returns the listed days of the months that have changed, with their progress loaded.
// Besides the files, inputs has all that the phase's work on a day depends on.
func ChangedDays(
	ctx context.Context, a *archive.Archive, phase string, days []archive.Day, inputs func(format.Day) string,
) (*Quiet, []archive.Day, error) {
	q := &Quiet{months: state.NewTable[string](a.State, "quiet "+phase, ""), inputs: inputs}
	if len(days) == 0 {
		return q, nil, nil
	}
	if err := a.State.Load(ctx, state.NoDay); err != nil {
		return nil, nil, err
	}
	digests := digestsOf(days, inputs)
	q.changed = slices.DeleteFunc(slices.Clone(days), func(day archive.Day) bool {
		month := monthOf(day.Day)
		last, _ := q.months.Get(state.NoDay, month)
		return last == digests[month]
	})
	return q, slices.Clone(q.changed), a.State.Load(ctx, archive.Dates(q.changed)...)
}

// Due returns those of the changed days that pass a test. A month without any is quiet from now on.
func (q *Quiet) Due(changed []archive.Day, isDue func(archive.Day) bool) []archive.Day {
	digests := digestsOf(changed, q.inputs)
	due := slices.DeleteFunc(changed, func(day archive.Day) bool { return !isDue(day) })
	for _, day := range due {
		delete(digests, monthOf(day.Day))
	}
	for month, digest := range digests {
		q.months.Set(state.NoDay, month, digest)
	}
	return due
}

// Update takes in the files that the phase has left on a day.
func (q *Quiet) Update(day *Day) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if i := slices.IndexFunc(q.changed, func(listed archive.Day) bool { return listed.Day == day.Day }); i >= 0 {
		q.changed[i].Files = day.Files
	}
}

// Settle is Due once the phase has ended, so that the next run need not look at its work again.
func (q *Quiet) Settle(inputs func(format.Day) string, isDue func(archive.Day) bool) {
	q.inputs = inputs
	q.Due(slices.DeleteFunc(q.changed, func(day archive.Day) bool { return len(day.Files) == 0 }), isDue)
	q.changed = nil
}

// digestsOf returns a digest of some days for each month.
func digestsOf(days []archive.Day, inputs func(format.Day) string) map[string]string {
	hashes := map[string]hash.Hash{}
	for _, day := range days {
		month := monthOf(day.Day)
		if hashes[month] == nil {
			hashes[month] = sha256.New()
		}
		fmt.Fprintln(hashes[month], inputs(day.Day))
		for _, file := range day.Files {
			fmt.Fprintln(hashes[month], file.Key())
		}
	}
	digests := map[string]string{}
	for month, h := range hashes {
		digests[month] = format.ShortHash(h.Sum(nil))
	}
	return digests
}

func monthOf(day format.Day) string { return day.Start().Format("2006-01") }
