package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
)

const (
	partsInFlight = 64
	partsDecoded  = 4
)

// Snapshot is some days of the ledger, each as it was at one time. It must not be changed.
type Snapshot struct {
	Days map[format.Day]*Day
	// Created is when the ledger began.
	Created time.Time
	// RootLost means that whole months may be gone without a trace.
	RootLost bool
	// RootLossesAccepted holds the times at which that was accepted.
	RootLossesAccepted []time.Time

	covered format.Days
	strays  []string
}

// Day returns a day's record, which is empty if the ledger has none.
func (s *Snapshot) Day(day format.Day) *Day {
	if record := s.Days[day]; record != nil {
		return record
	}
	return new(Day)
}

// SortedDays returns the days that have a record.
func (s *Snapshot) SortedDays() []format.Day { return slices.Sorted(maps.Keys(s.Days)) }

// Read returns a range of days as they are stored now.
func (l *Ledger) Read(ctx context.Context, days format.Days) (*Snapshot, error) {
	parts, err := l.FindParts(ctx, days)
	if err != nil {
		return nil, err
	}
	return l.ReadParts(ctx, parts)
}

// ReadParts is Read for the days that some parts hold.
func (l *Ledger) ReadParts(ctx context.Context, parts *Parts) (*Snapshot, error) {
	r := parts.root
	days := parts.days
	snapshot := &Snapshot{
		Days:               map[format.Day]*Day{},
		Created:            r.Created,
		RootLost:           r.Lost,
		RootLossesAccepted: r.LossesAccepted,
		covered:            days,
		strays:             r.Strays,
	}
	var mu sync.Mutex
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(partsInFlight)
	for _, key := range parts.Keys {
		group.Go(func() error {
			m, err := l.readMonth(ctx, key, r)
			if err != nil {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			for day, record := range m.Days {
				if days.Contain(day) {
					snapshot.Days[day] = record
				}
			}
			return nil
		})
	}
	return snapshot, group.Wait()
}

// ReadMonths reads the parts that hold some days, for Cached.
func (l *Ledger) ReadMonths(ctx context.Context, days []format.Day) error {
	byPart := map[string]bool{}
	for _, day := range days {
		byPart[PartKey(day)] = true
	}
	if len(byPart) == 0 {
		return nil
	}
	r, err := l.readRoot(ctx)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(partsInFlight)
	for key := range byPart {
		group.Go(func() error {
			_, err := l.readMonth(ctx, key, r)
			return err
		})
	}
	return group.Wait()
}

// ReadDay returns one day as it is stored now. The caller must not change it.
func (l *Ledger) ReadDay(ctx context.Context, day format.Day) (*Day, error) {
	r, err := l.cachedRoot(ctx)
	if err != nil {
		return nil, err
	}
	m, err := l.readMonth(ctx, PartKey(day), r)
	if err != nil {
		return nil, err
	}
	return cmp.Or(m.Days[day], new(Day)), nil
}

// Parts names those that can hold a range of days.
type Parts struct {
	Keys []string

	days   format.Days
	root   *root
	listed map[string]store.Object // by key
}

// Stamp changes whenever reading a part could give another result. It is empty if that cannot be told.
func (p *Parts) Stamp(key string) string {
	object := p.listed[key]
	if object.Tag == "" {
		return ""
	}
	return fmt.Sprintf("%s %d %d", object.Tag, object.Size, p.root.daysOf(key))
}

// FindParts reads the root, and lists the parts unless the days lie in one.
func (l *Ledger) FindParts(ctx context.Context, days format.Days) (*Parts, error) {
	p := &Parts{days: days, listed: map[string]store.Object{}}
	var group errgroup.Group
	group.Go(func() (err error) {
		p.root, err = l.readRoot(ctx)
		return err
	})
	if days.From != nil && days.To != nil && PartKey(*days.From) == PartKey(*days.To) {
		p.Keys = []string{PartKey(*days.From)}
		return p, group.Wait()
	}
	// After a crash, the root can lack a part.
	objects, err := store.Collect(l.store.List(ctx, monthPrefix))
	if err := errors.Join(err, group.Wait()); err != nil {
		return nil, err
	}
	for _, object := range objects {
		if isPartKey(object.Key) {
			p.Keys = append(p.Keys, object.Key)
			p.listed[object.Key] = object
		}
	}
	for _, day := range p.root.Days {
		p.Keys = append(p.Keys, PartKey(day))
	}
	slices.Sort(p.Keys)
	p.Keys = slices.DeleteFunc(slices.Compact(p.Keys), func(key string) bool {
		return days.From != nil && key < PartKey(*days.From) || days.To != nil && key > PartKey(*days.To)
	})
	return p, nil
}

func (l *Ledger) readMonth(ctx context.Context, key string, r *root) (*month, error) {
	before := l.cachedMonth(key)
	source := l.unconfirmed
	if r.namesPart(key) {
		source = l.store
	}
	content, err := get(ctx, source, key)
	if err != nil {
		return nil, err
	}
	if err := l.decoding.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer l.decoding.Release(1)
	m, err := l.decodeMonth(key, content, r)
	if err != nil {
		return nil, err
	}
	if l.omitCounts.Load() {
		m.dropCounts()
	}
	l.remember(key, m, before)
	return m, nil
}

// OmitCounts makes later reads leave out the Counts of the files that must exist,
// which take most of the memory. An Update still sees them, and keeps them.
// It is not for an audit, or for retention, which stores the entries that it has read.
func (l *Ledger) OmitCounts() { l.omitCounts.Store(true) }

func (m *month) dropCounts() {
	for _, record := range m.Days {
		for i := range record.Files {
			record.Files[i].Counts = nil
		}
	}
}

// NameAll has the next Flush name every day that has been read, as a crash can
// have left some out of the root.
func (l *Ledger) NameAll() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, m := range l.cached {
		l.noteUnnamed(m, l.root)
	}
}
