package archive

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"

	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
)

const (
	// saveTime is allowed for storing progress after the time for work is up.
	saveTime = 5 * time.Second
	// plannerSaveTime takes its place with a delegate, whose progress can name 400,000 files.
	plannerSaveTime = 2 * time.Minute
	// minSaveInterval is the least time between two saves of a running job.
	minSaveInterval = time.Second
)

// Progress is what a job has done, by the key of what it was done to. It is one
// object under state/. It only saves work: if it is missing, damaged or
// overwritten, that work is done again, and nothing else changes.
//
// It may be used concurrently, and by several processes, whose changes merge.
type Progress[T any] struct {
	// Optional progress may fail to be stored, as for a job that needs only to read.
	Optional atomic.Bool

	store      store.Store
	key, scope string
	advances   *atomic.Int64

	mu       sync.Mutex
	entries  map[string]T
	changed  map[string]bool // since the last save
	stored   bool            // the object may exist
	opened   string          // the hash of the object as it was read, until the first save
	finished bool
}

// progressObject is the stored form of a Progress.
type progressObject[T any] struct {
	Format int `json:"format"`
	// Scope is a digest of all that the entries depend on, besides their keys.
	Scope   string       `json:"scope"`
	Entries map[string]T `json:"entries"`
}

// NewProgress returns progress that is never stored, as for a dry run.
func NewProgress[T any]() *Progress[T] {
	return &Progress[T]{entries: map[string]T{}, changed: map[string]bool{}, advances: new(atomic.Int64)}
}

// OpenProgress reads state/<name>.json, once for each open archive. Entries that
// were stored under another scope are dropped. KeepProgress stores the changes.
func OpenProgress[T any](ctx context.Context, a *Archive, name, scope string) (*Progress[T], error) {
	key := format.StatePrefix + name + ".json"
	if a.Manifest.Stored() {
		scope += a.Manifest.Salt // another archive's progress says nothing of this one
	}
	scope = format.HashOf([]byte(scope))
	a.progressMu.Lock()
	p, isOpen := a.progress[key].(*Progress[T])
	a.progressMu.Unlock()
	if isOpen && p.scope == scope && !p.isFinished() {
		return p, nil
	}
	content, _, err := a.store.Get(ctx, key)
	if err != nil && !errors.Is(err, store.ErrNotFound) && !errors.Is(err, store.ErrUnreadable) {
		return nil, err
	}
	p = &Progress[T]{
		store:    a.store,
		key:      key,
		scope:    scope,
		advances: &a.advances,
		changed:  map[string]bool{},
	}
	p.entries = p.decode(content)
	p.stored = len(p.entries) > 0
	p.opened = format.HashOf(content)
	a.progressMu.Lock()
	defer a.progressMu.Unlock()
	a.progress[key] = p
	return p, nil
}

func (p *Progress[T]) decode(content []byte) map[string]T {
	var object progressObject[T]
	err := json.Unmarshal(content, &object)
	if err != nil || object.Format != format.StateVersion || object.Scope != p.scope || object.Entries == nil {
		return map[string]T{}
	}
	return object.Entries
}

// Get returns the entry for a key.
func (p *Progress[T]) Get(key string) (entry T, found bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	entry, found = p.entries[key]
	return entry, found
}

// Keys returns the keys of all entries.
func (p *Progress[T]) Keys() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Sorted(maps.Keys(p.entries))
}

// Set records a piece of work.
func (p *Progress[T]) Set(key string, entry T) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.entries[key] = entry
	p.changed[key] = true
	p.advances.Add(1)
}

// Delete forgets a key.
func (p *Progress[T]) Delete(key string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, found := p.entries[key]; found {
		delete(p.entries, key)
		p.changed[key] = true
	}
}

// DeleteFunc forgets the keys for which stale is true.
func (p *Progress[T]) DeleteFunc(stale func(key string) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for key := range p.entries {
		if stale(key) {
			delete(p.entries, key)
			p.changed[key] = true
		}
	}
}

// Finish marks the job as done, so that the next save deletes the object.
func (p *Progress[T]) Finish() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.finished = true
}

func (p *Progress[T]) isFinished() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.finished
}

// savable is a Progress of any type.
type savable interface{ save(context.Context) error }

func (p *Progress[T]) save(ctx context.Context) error {
	err := p.write(ctx)
	if p.Optional.Load() || errors.Is(err, store.ErrUnreadable) {
		return nil
	}
	return err
}

func (p *Progress[T]) write(ctx context.Context) error {
	p.mu.Lock()
	changed := p.changed
	p.changed = map[string]bool{}
	finished := p.finished
	stored := p.stored
	p.stored = stored || !finished && len(changed) > 0
	opened := p.opened
	if len(changed) > 0 {
		p.opened = ""
	}
	p.mu.Unlock()

	switch {
	case finished && stored:
		err := p.store.Delete(ctx, p.key)
		p.mu.Lock()
		defer p.mu.Unlock()
		p.stored = err != nil
		return err
	case finished || len(changed) == 0:
		return nil
	}
	err := store.Update(ctx, p.store, p.key, func(content []byte) ([]byte, error) {
		object := progressObject[T]{Format: format.StateVersion, Scope: p.scope}
		if opened == format.HashOf(content) { // there is nothing to merge, so spare a second copy
			p.mu.Lock()
			defer p.mu.Unlock()
			object.Entries = p.entries
			return json.Marshal(object, json.Deterministic(true))
		}
		object.Entries = p.decode(content)
		for key := range changed {
			delete(object.Entries, key)
			if entry, found := p.Get(key); found {
				object.Entries[key] = entry
			}
		}
		return json.Marshal(object, json.Deterministic(true))
	})
	if err != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		maps.Copy(p.changed, changed)
	}
	return err
}

// KeepProgress runs work, and stores the progress that it has opened: now and
// then while it runs, and when it returns, even if ctx has ended by then.
func (a *Archive) KeepProgress(ctx context.Context, work func() error) error {
	done := make(chan struct{})
	var saver sync.WaitGroup
	saver.Go(func() {
		if a.Delegate != nil {
			return // the journal has it all, and a save beside the playback would add to its memory
		}
		// A kill loses about a tenth of the work, and a long job saves seldom.
		started := time.Now()
		for {
			select {
			case <-done:
				return
			case <-time.After(max(minSaveInterval, time.Since(started)/10)):
				_ = a.saveProgress(ctx) // the last save reports a failure that lasts
			}
		}
	})
	err := work()
	close(done)
	saver.Wait()

	allowed := saveTime
	if a.Delegate != nil && ctx.Err() == nil {
		allowed = plannerSaveTime
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), allowed)
	defer cancel()
	saveErr := a.saveProgress(ctx)
	if err != nil {
		return err
	}
	return saveErr
}

func (a *Archive) saveProgress(ctx context.Context) error {
	a.progressMu.Lock()
	open := slices.Collect(maps.Values(a.progress))
	a.progressMu.Unlock()
	errs := make([]error, len(open)+1) // the last is the ledger's
	var saves sync.WaitGroup
	for i, p := range open {
		saves.Go(func() { errs[i] = p.save(ctx) })
	}
	if l := a.Ledger(); l != nil {
		errs[len(open)] = l.Flush(ctx)
	}
	saves.Wait()
	return errors.Join(errs...)
}

// Advances counts the pieces of work on this open archive that will not have to
// be done again.
func (a *Archive) Advances() int64 { return a.advances.Load() }

// Advance counts a piece of work that leaves no progress to store, such as a delete.
func (a *Archive) Advance() { a.advances.Add(1) }
