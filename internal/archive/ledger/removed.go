package ledger

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/store"
)

// Cause says why a deletion was taken out of the archive.
type Cause string

// Rewrite is the Cause of the rows that compact --rewrite has dropped by Only or Skip.
const Rewrite Cause = "rewrite"

// ErasedRow is the Cause of the rows that a marker has taken out of data files.
func ErasedRow(markerKey string) Cause {
	return Cause(strings.TrimSuffix(path.Base(markerKey), ".json"))
}

// ErasedRecord is the Cause of the records that a marker has kept from becoming rows.
func ErasedRecord(markerKey string) Cause { return ErasedRow(markerKey) + "/records" }

// isFinal reports whether nothing can undo a removal. A deletion keeps the first final cause that it gets.
func (c Cause) isFinal() bool { return c != Rewrite }

// markerKey returns the key of the marker that a cause names, if it names one.
func (c Cause) markerKey() (string, bool) {
	hash := strings.TrimSuffix(string(c), "/records")
	_, err := hex.DecodeString(hash)
	return format.ErasurePrefix + hash + ".json", err == nil && hash != ""
}

// Removals collects removed deletions, in about 8 bytes each. The zero value is
// ready, and may be used concurrently.
//
// One deletion can be removed many times: from each copy, by two jobs at once, or
// after a late batch. So each is known by a fingerprint, and counted once.
type Removals struct {
	// using is held by whoever reads the runs, since that reorders them.
	using sync.Mutex

	mu   sync.Mutex
	runs map[format.Day][]run
	open map[format.Day]map[group]int // the positions of the runs that Note may add to
}

// runLength is about where a run ends, so that growing never copies much.
const runLength = 8192

// Note adds a row.
func (r *Removals) Note(cause Cause, row *format.Row) {
	id := fingerprintOf(row)
	day := row.Day()
	g := group{Cause: cause, Reason: format.Reason(row.Reason), Hour: HourOf(row)}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.runs == nil {
		r.runs = map[format.Day][]run{}
		r.open = map[format.Day]map[group]int{}
	}
	if r.open[day] == nil {
		r.open[day] = map[group]int{}
	}
	i, isOpen := r.open[day][g]
	if !isOpen {
		i = len(r.runs[day])
		r.open[day][g] = i
		r.runs[day] = append(r.runs[day], run{group: g})
	}
	ids := &r.runs[day][i].Fingerprints
	*ids = append(*ids, id)
	if len(*ids) >= runLength && len(*ids) == cap(*ids) {
		delete(r.open[day], g)
	}
}

// seal returns a day's runs, to which nothing more is added. The caller holds using.
func (r *Removals) seal(day format.Day) []run {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.open, day)
	return slices.Clone(r.runs[day])
}

// forget drops the first runs of a day. The caller holds using.
func (r *Removals) forget(day format.Day, runs int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.open, day)
	r.runs[day] = slices.Delete(r.runs[day], 0, runs)
	if len(r.runs[day]) == 0 {
		delete(r.runs, day)
	}
}

func (r *Removals) days() []format.Day {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Sorted(maps.Keys(r.runs))
}

const removedPrefix = format.LedgerPrefix + "removed/"

func removedKey(day format.Day) string { return dayKey(removedPrefix, day) }

// removedObject is ledger/removed/YYYY-MM-DD.json. It is written before the
// counts of its day, so it is never behind a record that was read before it.
type removedObject struct {
	Format int `json:"format"`
	// Unknown counts the removals whose fingerprints are gone.
	Unknown map[Cause]Counts `json:"unknown,omitempty"`
	// Lost means that an earlier object is gone. Needed is what the day had counted by then.
	Lost   bool             `json:"lost,omitzero"`
	Needed map[Cause]Counts `json:"needed,omitempty"`
	Groups []run            `json:"groups,omitempty"`
}

func decodeRemoved(content []byte) (*removedObject, error) {
	o := new(removedObject)
	if err := decode(content, o); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(o.Groups, func(r run) bool { return r.Hour < 0 || r.Hour >= len(Hours{}) }) {
		return nil, errDamaged
	}
	return o, nil
}

// currentRemoved gives an object that is damaged, or is behind its day's record, as one that is Lost.
func currentRemoved(content []byte, record *Day) (*removedObject, error) {
	missing := content == nil
	o, err := decodeRemoved(content)
	if errors.Is(err, errDamaged) {
		o = &removedObject{Format: version, Lost: !missing}
	} else if err != nil {
		return nil, err
	}
	counted := tallyOf(record.Removed)
	if !o.counts().covers(counted) {
		o.Lost = true
		o.Needed = tallyOf(o.Needed).raise(counted).byCause()
		o.countAtLeast(o.counts().raise(counted))
	}
	return o, nil
}

func (o *removedObject) counts() tally {
	counts := countRuns(o.Groups)
	for g, n := range tallyOf(o.Unknown) {
		counts.add(g, n)
	}
	return counts
}

// countAtLeast takes for unknown what the fingerprints lack of some counts.
func (o *removedObject) countAtLeast(counts tally) {
	o.Unknown = counts.beyond(countRuns(o.Groups)).byCause()
}

// add takes in removals, and reports whether any is new, or has become final.
func (o *removedObject) add(runs []run) (grown bool) {
	before := countRuns(o.Groups)
	var final, undoable []run
	for _, r := range slices.Concat(o.Groups, runs) {
		if r.Cause.isFinal() {
			final = append(final, r)
		} else {
			undoable = append(undoable, r)
		}
	}
	o.Groups = distinct(append(final, undoable...))
	return !maps.Equal(countRuns(o.Groups), before)
}

// unite takes in a copy. Its fingerprints may be those of the unknown removals.
func (o *removedObject) unite(other *removedObject) (grown bool) {
	before := o.counts()
	counts := before.raise(other.counts())
	grown = o.add(other.Groups)
	o.countAtLeast(counts)
	return grown || !maps.Equal(before, o.counts())
}

func (o *removedObject) encode() ([]byte, error) {
	head := *o
	head.Groups = nil
	content, err := encode(head)
	if err != nil {
		return nil, err
	}
	return withGroups(content, o.Groups)
}

// removedKeeper is the keeper of a day's removedObject.
type removedKeeper struct {
	record *Day
	// sound unites the copies that were not Lost, and partial the fingerprints of the others.
	sound, partial removedObject
}

func (k *removedKeeper) isWhole(content []byte) (bool, error) {
	o, err := currentRemoved(content, k.record)
	return err == nil && !o.Lost, err
}

func (k *removedKeeper) gather(content []byte) error {
	o, err := decodeRemoved(content)
	if err != nil {
		return err
	}
	into := &k.sound
	if o.Lost {
		into = &k.partial
	}
	if into.unite(o) {
		// What is left of a copy must not keep all of it in memory.
		for i := range into.Groups {
			into.Groups[i].Fingerprints = slices.Clone(into.Groups[i].Fingerprints)
		}
	}
	return nil
}

func (k *removedKeeper) mend(content []byte) ([]byte, error) {
	o, err := currentRemoved(content, k.record)
	if err != nil {
		return nil, err
	}
	if o.Lost {
		// An object that is only behind is a sound copy too.
		if err := k.gather(content); err != nil && !errors.Is(err, errDamaged) {
			return nil, err
		}
	}
	grownBySound := o.unite(&k.sound)
	grownByPartial := o.unite(&k.partial)
	// A deletion that was removed again meanwhile stays among the unknown, though nothing is lacking.
	hasNeeded := k.sound.counts().covers(tallyOf(o.Needed))
	knowsAll := tallyOf(k.sound.Unknown).covers(tallyOf(o.Unknown))
	if o.Lost && (hasNeeded || knowsAll) {
		o.Lost = false
		o.Needed = nil
	} else if !grownBySound && !grownByPartial {
		return nil, nil
	}
	return o.encode()
}

func (k *removedKeeper) accept(content []byte) ([]byte, error) {
	o, err := currentRemoved(content, k.record)
	if err != nil || !o.Lost {
		return nil, err
	}
	o.Lost = false
	o.Needed = nil
	return o.encode()
}

// StoreRemovals stores the fingerprints of a day's removals, and returns the
// counts for Day.SetRemoved. It makes no request if there are none.
func (l *Ledger) StoreRemovals(ctx context.Context, day format.Day, r *Removals) (map[Cause]Counts, error) {
	r.using.Lock()
	defer r.using.Unlock()
	return l.storeRemovals(ctx, day, r.seal(day))
}

func (l *Ledger) storeRemovals(ctx context.Context, day format.Day, runs []run) (map[Cause]Counts, error) {
	if len(runs) == 0 {
		return nil, nil
	}
	if err := l.registerCauses(ctx, runs); err != nil {
		return nil, err
	}
	record, err := l.ReadDay(ctx, day)
	if err != nil {
		return nil, err
	}
	var counts tally
	err = l.updateObject(ctx, removedKey(day), func(content []byte) ([]byte, error) {
		o, err := currentRemoved(content, record)
		if err != nil {
			return nil, err
		}
		grown := o.add(runs)
		counts = o.counts()
		if !grown {
			return nil, nil
		}
		return o.encode()
	})
	return counts.byCause(), err
}

// RecordRemovals stores and counts removals that no replacement of files commits.
// It forgets them once they are stored.
func (l *Ledger) RecordRemovals(ctx context.Context, r *Removals) error {
	r.using.Lock()
	defer r.using.Unlock()
	for _, day := range r.days() {
		runs := r.seal(day)
		counts, err := l.storeRemovals(ctx, day, runs)
		if err == nil {
			err = l.Update(ctx, day, func(record *Day) error {
				record.SetRemoved(counts)
				return nil
			})
		}
		if err != nil {
			return fmt.Errorf("count erased records in the ledger: %w", err)
		}
		r.forget(day, len(runs))
	}
	return nil
}

// recount gives a record the counts of an object that was united from several, and may hold more than any did.
func (l *Ledger) recount(ctx context.Context, day format.Day) error {
	o, err := l.readRemoved(ctx, day, new(Day))
	if err != nil {
		return err
	}
	counts := o.counts().byCause()
	err = l.Mend(ctx, day, func(record *Day) error {
		record.SetRemoved(counts)
		return nil
	})
	if err != nil {
		return err
	}
	return l.Flush(ctx)
}

// CountRemoved returns a day's removals as they will be once r is stored too. It writes nothing.
func (l *Ledger) CountRemoved(ctx context.Context, day format.Day, record *Day, r *Removals) (map[Cause]Counts, error) {
	r.using.Lock()
	defer r.using.Unlock()
	runs := r.seal(day)
	if len(runs) == 0 {
		return maps.Clone(record.Removed), nil
	}
	o, err := l.readRemoved(ctx, day, record)
	if err != nil {
		return nil, err
	}
	o.add(runs)
	return o.counts().byCause(), nil
}

// CountUnknown returns those of a record's removals whose fingerprints are gone, or cannot be read.
func (l *Ledger) CountUnknown(ctx context.Context, day format.Day, record *Day) (map[Cause]Counts, error) {
	if len(record.Removed) == 0 {
		return nil, nil
	}
	o, err := l.readRemoved(ctx, day, record)
	if errors.Is(err, store.ErrUnreadable) {
		return record.Removed, nil
	}
	if err != nil {
		return nil, err
	}
	return o.Unknown, nil
}

func (l *Ledger) readRemoved(ctx context.Context, day format.Day, record *Day) (*removedObject, error) {
	content, err := get(ctx, l.store, removedKey(day))
	if err != nil {
		return nil, err
	}
	o, err := currentRemoved(content, record)
	return o, l.readError(removedKey(day), err)
}

// Removed is the deletions of one day that were taken out on purpose. It may be used concurrently.
type Removed struct {
	runs []run
}

// ReadRemoved returns a day's removals, as far as their fingerprints are there.
// It makes no request if the day, as last read, counts none.
func (l *Ledger) ReadRemoved(ctx context.Context, day format.Day) (*Removed, error) {
	record := l.Cached(day)
	if len(record.Removed) == 0 {
		return new(Removed), nil
	}
	o, err := l.readRemoved(ctx, day, record)
	if err != nil {
		return nil, err
	}
	return &Removed{runs: o.Groups}, nil
}

// CauseOf says why a deletion was taken out, if it ever was. A final cause wins over Rewrite. r may be nil.
func (r *Removed) CauseOf(row *format.Row) (Cause, bool) {
	if r == nil || len(r.runs) == 0 {
		return "", false
	}
	id := fingerprintOf(row)
	hour := HourOf(row)
	for _, candidate := range r.runs {
		// Only a time of deletion is part of the identity.
		if candidate.Hour != hour && row.DeletedAt != item.NoTime {
			continue
		}
		if _, found := slices.BinarySearch(candidate.Fingerprints, id); found {
			return candidate.Cause, true
		}
	}
	return "", false
}
