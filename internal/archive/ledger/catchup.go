package ledger

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"slices"

	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
)

// CatchUp mends a ledger that was lost, or of which an older state was put back, from its copies in
// stores of current objects or of versions. It takes in the decisions that the root, the register, and
// the records and objects of some days lack, and returns the days for which it has changed anything.
// A day that the root does not name is taken too, if a copy knows of it.
//
// Only a lost record gets files. Others learn of theirs when those are read and adopted.
func (l *Ledger) CatchUp(ctx context.Context, sources []store.Store, days []format.Day) ([]format.Day, error) {
	roots, err := l.catchUpRoot(ctx, sources)
	if err != nil {
		return nil, err
	}
	days = slices.Compact(slices.Sorted(slices.Values(slices.Concat(days, roots.added))))
	parts := map[string][]format.Day{}
	for _, day := range days {
		parts[PartKey(day)] = append(parts[PartKey(day)], day)
	}
	var changed []format.Day
	for _, key := range slices.Sorted(maps.Keys(parts)) {
		inPart, err := l.catchUpPart(ctx, sources, key, parts[key], roots)
		if err != nil {
			return nil, err
		}
		changed = append(changed, inPart...)
	}
	if err := l.Flush(ctx); err != nil {
		return nil, err
	}
	withObjects, err := l.catchUpObjects(ctx, sources, days)
	if err != nil {
		return nil, err
	}
	return slices.Compact(slices.Sorted(slices.Values(append(changed, withObjects...)))), nil
}

// CatchUpRoot is the first step of CatchUp. After it, Read gives every day that a copy knows.
func (l *Ledger) CatchUpRoot(ctx context.Context, sources []store.Store) (changed bool, _ error) {
	roots, err := l.catchUpRoot(ctx, sources)
	return err == nil && roots.changed, err
}

// rootCopies is what the copies of the root hold, and what came of it.
type rootCopies struct {
	named        map[format.Day]bool
	namedBySound map[format.Day]bool
	sound        *root // the fullest that was not Lost, or nil

	changed bool
	added   []format.Day
}

func (c *rootCopies) gather(content []byte) error {
	r := new(root)
	if err := decode(content, r); err != nil {
		return err
	}
	for _, day := range r.Days {
		c.named[day] = true
		c.namedBySound[day] = c.namedBySound[day] || !r.Lost
	}
	if r.Lost {
		return nil
	}
	if c.sound == nil || len(r.LossesAccepted)+len(r.Strays) > len(c.sound.LossesAccepted)+len(c.sound.Strays) {
		c.sound = r
	}
	return nil
}

func (l *Ledger) catchUpRoot(ctx context.Context, sources []store.Store) (*rootCopies, error) {
	c := &rootCopies{named: map[format.Day]bool{}, namedBySound: map[format.Day]bool{}}
	if err := eachCopy(ctx, sources, format.LedgerRootKey, c.gather); err != nil {
		return nil, err
	}
	if c.sound == nil {
		_, err := l.readRoot(ctx)
		return c, err
	}
	return c, l.updateRoot(ctx, func(r *root) {
		c.added = slices.DeleteFunc(slices.Collect(maps.Keys(c.named)), r.names)
		c.changed = r.Lost || len(c.added) > 0
		r.Days = append(r.Days, c.added...)
		r.Strays = append(r.Strays, c.sound.Strays...)
		if len(c.sound.LossesAccepted) > len(r.LossesAccepted) {
			r.LossesAccepted = c.sound.LossesAccepted
		}
		if r.Lost {
			r.Lost = false
			r.Created = c.sound.Created
		}
	})
}

func (l *Ledger) catchUpPart(
	ctx context.Context, sources []store.Store, key string, days []format.Day, roots *rootCopies,
) ([]format.Day, error) {
	pasts := map[format.Day]*past{}
	for _, day := range days {
		pasts[day] = newPast()
		pasts[day].neverNamed = roots.sound != nil && !roots.namedBySound[day]
	}
	err := eachCopy(ctx, sources, key, func(content []byte) error {
		var m month
		if err := decode(content, &m); err != nil {
			return err
		}
		for day, record := range m.Days {
			if record != nil && pasts[day] != nil {
				pasts[day].gather(record, m.Revision)
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	changed := map[format.Day]bool{}
	var updates []*update
	for _, day := range days {
		updates = append(updates, &update{day: day, overwrite: true, change: func(record *Day) error {
			before, err := encode(record)
			if err != nil {
				return err
			}
			pasts[day].applyTo(record)
			after, err := encode(record)
			if !bytes.Equal(before, after) {
				changed[day] = true
			}
			return err
		}})
	}
	err = l.writeMonth(ctx, key, updates)
	for _, u := range updates {
		err = cmp.Or(err, u.err)
	}
	return slices.Collect(maps.Keys(changed)), err
}

// catchUpObjects mends the register, and the objects that have a copy: those of some
// days, and those of the days without a record. An import leaves a day like that.
func (l *Ledger) catchUpObjects(ctx context.Context, sources []store.Store, days []format.Day) ([]format.Day, error) {
	snapshot := &Snapshot{Days: map[format.Day]*Day{}}
	for _, day := range days {
		snapshot.Days[day] = l.Cached(day)
	}
	if _, err := l.mendObject(ctx, registerKey, newRegisterKeeper(snapshot), sources); err != nil {
		return nil, err
	}
	r, err := l.cachedRoot(ctx)
	if err != nil {
		return nil, err
	}
	var changed []format.Day
	for _, kind := range dayObjects {
		copied, err := daysWithCopies(ctx, sources, kind.prefix)
		if err != nil {
			return nil, err
		}
		for _, day := range slices.Sorted(maps.Keys(copied)) {
			if r.names(day) && snapshot.Days[day] == nil {
				continue
			}
			mended, err := l.mendObject(ctx, dayKey(kind.prefix, day), kind.keeper(snapshot.Day(day)), sources)
			if err != nil {
				return nil, err
			}
			if mended {
				changed = append(changed, day)
			}
		}
	}
	return changed, nil
}

func daysWithCopies(ctx context.Context, sources []store.Store, prefix string) (map[format.Day]bool, error) {
	days := map[format.Day]bool{}
	for _, source := range sources {
		for object, err := range source.List(ctx, prefix) {
			if err != nil {
				return nil, err
			}
			key, _ := store.SplitVersionKey(object.Key)
			if day, ok := parseDayKey(prefix, key); ok {
				days[day] = true
			}
		}
	}
	return days, nil
}
