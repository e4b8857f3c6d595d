package ledger

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
)

const monthPrefix = format.LedgerPrefix + "months/"

// month is ledger/months/YYYY-MM.json. A part for each month keeps the requests
// of a reader few, and the collisions of writers too.
type month struct {
	Format   int                 `json:"format"`
	Revision int64               `json:"revision"`
	Days     map[format.Day]*Day `json:"days"`

	damaged bool
}

// PartKey is the key of the part that holds a day.
func PartKey(day format.Day) string { return monthPrefix + day.Start().Format("2006-01") + ".json" }

func isPartKey(key string) bool {
	_, err := time.Parse(monthPrefix+"2006-01.json", key)
	return err == nil
}

// blocked reports whether only Mend may write the part. A damaged part of which the root names
// no day is written anew with lost records, since nothing else would bring it to notice.
func (m *month) blocked() bool { return m.damaged && len(m.Days) > 0 }

// decodeMonth adds, as Lost, the days that the root names and the part lacks. The
// root must have been read before the content, which is nil if there is none.
func (l *Ledger) decodeMonth(key string, content []byte, r *root) (*month, error) {
	m := &month{Format: version}
	if content != nil {
		err := decode(content, m)
		if errors.Is(err, errDamaged) {
			m = &month{Format: version, damaged: true}
		} else if err != nil {
			return nil, l.readError(key, err)
		}
	}
	if m.Days == nil {
		m.Days = map[format.Day]*Day{}
	}
	maps.DeleteFunc(m.Days, func(_ format.Day, record *Day) bool { return record == nil })
	for _, record := range m.Days {
		record.endLosses() // an earlier release left them standing
	}
	for _, day := range r.daysOf(key) {
		if m.Days[day] == nil {
			m.Days[day] = &Day{Lost: true}
		}
	}
	return m, nil
}

func (l *Ledger) cachedMonth(key string) *month {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.cached[key]
}

// remember caches a part, unless a newer one was cached while it was fetched. Before is what was cached when
// that began. A part that is older than before is no stale answer: it was lost, or an older one was put back.
func (l *Ledger) remember(key string, m, before *month) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if now := l.cached[key]; now == before || m.Revision >= now.Revision {
		l.cached[key] = m
	}
}

// noteUnnamed has the next Flush name the days of a part that a root lacks. The caller holds mu.
func (l *Ledger) noteUnnamed(m *month, r *root) {
	for day := range m.Days {
		if !r.names(day) {
			l.unnamed[day] = true
		}
	}
}

// Writable returns the *store.Problem with which Update would refuse a day, going
// by what this process last read of it. It makes no request.
func (l *Ledger) Writable(day format.Day) error {
	if m := l.cachedMonth(PartKey(day)); m != nil && m.blocked() {
		return l.damagedPart(PartKey(day))
	}
	return nil
}

func (l *Ledger) damagedPart(key string) error {
	return &store.Problem{URL: l.store.URL(key), Cause: fmt.Errorf("%w: run ttlarchive verify --repair", errDamaged)}
}

type update struct {
	day    format.Day
	change func(*Day) error
	// overwrite gives up what a damaged part held.
	overwrite bool
	err       error // of this update alone
}

// Update changes a day's record. Change may be called more than once, and must
// be idempotent. If it returns an error, it has no effect. Call Flush afterwards.
func (l *Ledger) Update(ctx context.Context, day format.Day, change func(*Day) error) error {
	return l.submit(ctx, &update{day: day, change: change})
}

// Mend is Update for a day whose part may be damaged, and is then written anew.
func (l *Ledger) Mend(ctx context.Context, day format.Day, change func(*Day) error) error {
	return l.submit(ctx, &update{day: day, change: change, overwrite: true})
}

// submit writes an update together with the others that wait for its part.
func (l *Ledger) submit(ctx context.Context, u *update) error {
	key := PartKey(u.day)
	l.mu.Lock()
	writer := l.writers[key]
	if writer == nil {
		writer = store.NewGroupCommit(func(ctx context.Context, updates []*update) error {
			return l.writeMonth(ctx, key, updates)
		})
		l.writers[key] = writer
	}
	l.mu.Unlock()
	if err := writer.Commit(ctx, u); err != nil {
		return err
	}
	return u.err
}

func (l *Ledger) writeMonth(ctx context.Context, key string, updates []*update) error {
	r, err := l.cachedRoot(ctx)
	if err != nil {
		return err
	}
	before := l.cachedMonth(key)
	var m *month
	err = store.Update(ctx, l.store, key, func(content []byte) (_ []byte, err error) {
		m, err = l.decodeMonth(key, content, r)
		if err != nil {
			return nil, err
		}
		// A day that seems new may have had a record, in a damaged part or in one that only a lost root named.
		blank := Day{Lost: r.Lost || m.damaged, Unrooted: r.Lost && !m.damaged}
		blocked := m.blocked()
		revision := nextRevision(m.Revision)
		changed := false
		for _, u := range updates {
			if blocked && !u.overwrite {
				u.err = l.damagedPart(key)
				continue
			}
			var dayChanged bool
			dayChanged, u.err = m.apply(u, revision, &blank)
			changed = changed || dayChanged
		}
		if !changed {
			return nil, nil
		}
		m.damaged = false
		m.Revision = revision
		return encode(m)
	})
	if err != nil {
		return err
	}
	l.remember(key, m, before)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.noteUnnamed(m, r)
	return nil
}

// nextRevision follows the clock, so that it rises even if an object was lost or an older one put back.
func nextRevision(last int64) int64 { return max(last+1, time.Now().UnixMicro()) }

// apply makes a change on a copy of the day, so that one that fails leaves no trace.
func (m *month) apply(u *update, revision int64, blank *Day) (changed bool, _ error) {
	stored := cmp.Or(m.Days[u.day], blank)
	before, err := encode(stored)
	if err != nil {
		return false, err
	}
	record := &Day{revision: revision}
	if err := json.Unmarshal(before, record); err != nil {
		return false, err
	}
	if err := u.change(record); err != nil {
		return false, err
	}
	record.noteUndone(stored)
	after, err := encode(record)
	if err != nil || bytes.Equal(before, after) {
		return false, err
	}
	m.Days[u.day] = record
	return true, nil
}

// Part is the files that must exist in one month, as they were at one time.
type Part struct {
	// Revision changes with every write to the part.
	Revision int64
	Files    []File // by name
}

// PartKeys returns the keys of all the parts.
func (l *Ledger) PartKeys(ctx context.Context) ([]string, error) {
	parts, err := l.FindParts(ctx, format.Days{})
	if err != nil {
		return nil, err
	}
	return parts.Keys, nil
}

// ReadPart returns a part as it is stored now.
func (l *Ledger) ReadPart(ctx context.Context, key string) (Part, error) {
	content, err := get(ctx, l.store, key)
	if err != nil {
		return Part{}, err
	}
	m, err := l.decodeMonth(key, content, new(root))
	if err != nil {
		return Part{}, err
	}
	part := Part{Revision: m.Revision}
	for _, day := range slices.Sorted(maps.Keys(m.Days)) {
		part.Files = append(part.Files, m.Days[day].Files...)
	}
	return part, nil
}

// MonthTags returns, by the key of each part, a text that changes whenever the part does. It reads none.
func (l *Ledger) MonthTags(ctx context.Context) (map[string]string, error) {
	tags := map[string]string{}
	for object, err := range l.store.List(ctx, monthPrefix) {
		if err != nil {
			return nil, err
		}
		tags[object.Key] = object.Tag
	}
	return tags, nil
}
