package importer

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/aws/livetable"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
)

const (
	lookUpsInFlight = 8
	// maxWaitingBytes bounds the rows that wait for their keys to be looked up.
	maxWaitingBytes = 32 << 20
	// lookUpTimeout ends the import on a table that keeps throttling.
	lookUpTimeout = 5 * time.Minute
	// deletionDays is allowed for DynamoDB to delete an item before its TTL gets too old.
	deletionDays = 7
)

// liveFilter passes on lives in order, less the new rows that AbsentFrom or StreamTable rules out.
type liveFilter struct {
	job   *job
	ctx   context.Context
	table *livetable.Table // StreamTable is opened when it is first needed
	next  func(life) error

	waiting []life
	keys    map[livetable.Key]bool // to look up. DynamoDB refuses a batch that has a key twice
	bytes   int
}

// dependsOnTable reports whether the table may rule out a row.
func (f *liveFilter) dependsOnTable(w *witness) bool {
	j := f.job
	switch {
	case w.isStored() || w.PK == nil:
		return false
	case j.AbsentFrom != "":
		return true
	case j.StreamTable == "" || f.table != nil && f.table.ExpiresBy == "":
		return false
	}
	return archive.IsImported(w.Row) && !w.copied && w.DeletedAt == item.NoTime &&
		w.Day() > format.Today(j.Now)-maxTTLDays+deletionDays
}

// rulesOut reports whether a row is left out, since the table holds its key with this expiry. With another expiry,
// the stream will bring another life of the key, and this row may be all that is left of its own.
func (f *liveFilter) rulesOut(w *witness, expiry item.Time) bool {
	return f.dependsOnTable(w) && (f.job.AbsentFrom != "" || expiry == w.ExpiresAt)
}

func (f *liveFilter) add(l life) error {
	for _, w := range l {
		if w.fate == redundant || !f.dependsOnTable(w) {
			continue
		}
		if err := f.ask(w); err != nil {
			return f.explain(err)
		}
	}
	if len(f.keys) == 0 {
		return f.next(l)
	}
	f.waiting = append(f.waiting, l)
	for _, w := range l {
		f.bytes += w.Size()
	}
	if len(f.keys) < lookUpsInFlight*livetable.BatchKeys && f.bytes < maxWaitingBytes {
		return nil
	}
	return f.flush()
}

// ask adds a row's key to those that are to be looked up.
func (f *liveFilter) ask(w *witness) error {
	if f.table == nil {
		if err := f.openStreamTable(); err != nil || !f.dependsOnTable(w) {
			return err
		}
	}
	if w.Layout.Keys != f.table.Keys {
		return fmt.Errorf("the items' keys have other names or types than those of the table %q: "+
			"name the items' own table, and give them with their types", f.table.Name)
	}
	if f.keys == nil {
		f.keys = map[livetable.Key]bool{}
	}
	f.keys[livetable.KeyOf(w.Row)] = true
	return nil
}

func (f *liveFilter) openStreamTable() error {
	name, err := livetable.ParseRef(f.job.StreamTable).FromCaller(f.ctx, f.job.AWS)
	if err != nil {
		return err
	}
	f.table, _, err = livetable.Open(f.ctx, f.job.AWS, name.String(), lookUpsInFlight)
	if err != nil {
		return err
	}
	attribute, on, err := f.table.TTL(f.ctx)
	if on {
		f.table.ExpiresBy = attribute
	}
	return err
}

func (f *liveFilter) explain(err error) error {
	if f.job.AbsentFrom != "" {
		return fmt.Errorf("--absent-from: %w", err)
	}
	return fmt.Errorf("find the items that DynamoDB is going to delete (--include-live takes them too): %w", err)
}

// flush looks up the lives that wait.
func (f *liveFilter) flush() error {
	held, err := f.lookUp()
	if err != nil {
		return f.explain(fmt.Errorf("look up items in the table %q: %w", f.table.Name, err))
	}
	for _, l := range f.waiting {
		if expiry, isHeld := held[livetable.KeyOf(l[0].Row)]; isHeld {
			before := len(l)
			l = slices.DeleteFunc(l, func(w *witness) bool { return f.rulesOut(w, expiry) })
			f.job.result.Skipped.StillInTable += before - len(l)
			l.judge(f.job.Replace) // a row that is left out beats no other
		}
		if err := f.next(l); err != nil {
			return err
		}
	}
	f.waiting = nil
	f.keys = nil
	f.bytes = 0
	return nil
}

func (f *liveFilter) lookUp() (map[livetable.Key]item.Time, error) {
	ctx, cancel := context.WithTimeout(f.ctx, lookUpTimeout)
	defer cancel()
	batches, ctx := errgroup.WithContext(ctx)
	var mu sync.Mutex
	held := map[livetable.Key]item.Time{}
	for keys := range slices.Chunk(slices.Collect(maps.Keys(f.keys)), livetable.BatchKeys) {
		batches.Go(func() error {
			found, err := f.table.Holds(ctx, keys)
			mu.Lock()
			defer mu.Unlock()
			maps.Copy(held, found)
			return err
		})
	}
	err := batches.Wait()
	return held, err
}
