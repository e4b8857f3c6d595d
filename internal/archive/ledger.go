package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"

	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
)

// Ledger returns the archive's ledger. That of format 1 is empty, and keeps nothing.
func (a *Archive) Ledger() *ledger.Ledger { return a.ledger.Load() }

// HasLedger reports whether the archive is past format 1.
func (a *Archive) HasLedger() bool { return a.hasLedger.Load() }

func (a *Archive) useLedger() {
	a.ledger.Store(ledger.Open(a.store))
	a.hasLedger.Store(true)
}

// ErrRedeployFirst refuses to replace the files of a stack whose functions may know only format 1.
var ErrRedeployFirst = errors.New("this archive has format 1, and its stack's functions may rely on that: " +
	"redeploy first, and wait for the maintainer's next run")

// MustHaveLedger returns ErrRedeployFirst for an archive that BeginWriting has not raised.
func (a *Archive) MustHaveLedger() error {
	if !a.HasLedger() {
		return ErrRedeployFirst
	}
	return nil
}

// BeginWriting comes before a command's first write. It raises an archive of format 1.
// A stack's archive is for its maintainer to raise, since the deploy may yet roll back.
func (a *Archive) BeginWriting(ctx context.Context) error {
	if err := a.MustHaveSettings(); err != nil || a.HasLedger() {
		return err
	}
	if a.Manifest.Stack != "" {
		return ErrRedeployFirst
	}
	return a.Raise(ctx)
}

// Raise gives an archive of format 1 a ledger, and so makes it format 2. There is no way
// back. It reads the merged files, and rewrites none. Compaction finishes what it leaves.
func (a *Archive) Raise(ctx context.Context) error {
	if err := a.storeFirstManifest(ctx); err != nil { // a ledger without it would mean that it was lost
		return err
	}
	if err := ledger.Create(ctx, a.store); err != nil {
		return err
	}
	markers, err := a.loadMarkers(ctx)
	if err != nil {
		return err
	}
	if err := ledger.Open(a.store).MarkUncounted(ctx, markers.Keys()); err != nil {
		return err
	}
	_, err = UpdateManifest(ctx, a.store, func(m *Manifest) error {
		if m.Stack != a.Manifest.Stack {
			return fmt.Errorf("a stack has just taken over %s: run this again", a.store.URL(""))
		}
		m.Format = max(m.Format, format.Version)
		return nil
	})
	if err != nil {
		return err
	}
	a.useLedger()
	_, err = a.AdoptAll(ctx, format.Days{})
	return err
}

// storeFirstManifest describes files that the archiver alone has written.
func (a *Archive) storeFirstManifest(ctx context.Context) error {
	if a.Manifest.Stored() {
		return nil
	}
	s, err := a.Manifest.Parse()
	if err != nil {
		return err
	}
	m, err := UpdateManifest(ctx, a.store, func(m *Manifest) error {
		if m.Stored() {
			return nil
		}
		m.Format = format.FirstVersion // or the ledger would come first
		m.Salt = a.Manifest.Salt
		days, err := EarliestDays(ctx, a.store)
		m.Cover(days...)
		return cmp.Or(err, m.Apply(ctx, a.store, s))
	})
	if err != nil {
		return err
	}
	if m.Stack != "" {
		return ErrRedeployFirst
	}
	m.stored = true
	a.Manifest = m
	a.useCaches(m.Salt)
	return nil
}

// IsUnknown reports whether a merged file is one that the ledger has never heard of. Such a file
// is new, older than the ledger, or left by a crash. It is never a problem.
func IsUnknown(record *ledger.Day, file File) bool {
	_, listed := record.File(file.Name())
	return file.Generation > 0 && !listed && !record.IsRetired(file.Name())
}

// Adopt reads unknown files of one day, and lists them in the ledger and the Iceberg table.
func (a *Archive) Adopt(ctx context.Context, files []File) (Problems, error) {
	day := files[0].Day
	before, err := a.Ledger().ReadDay(ctx, day)
	if err := cmp.Or(err, a.Ledger().Writable(day)); err != nil {
		return nil, err
	}
	problems, err := EachFile(ctx, files, func(ctx context.Context, file File) error {
		return a.adopt(ctx, file, before)
	})
	if err != nil {
		return problems, err
	}
	return problems, a.Publish(ctx, day)
}

// AdoptAll is Adopt for all the unknown files of some days. It passes over damaged files, which are for
// verify to report. It returns the days with a file that only compaction can take in.
func (a *Archive) AdoptAll(ctx context.Context, days format.Days) (left []format.Day, _ error) {
	survey, err := a.Survey(ctx, days)
	if err != nil {
		return nil, err
	}
	unknownOn := func(day Day) []File {
		return Pick(day.Files, func(file File) bool { return IsUnknown(a.Ledger().Cached(day.Day), file) })
	}
	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(a.Limits.DaysAtOnce)
	for _, day := range survey.Days {
		if unknownOn(day) == nil || a.Ledger().Writable(day.Day) != nil {
			continue
		}
		group.Go(func() error {
			problems, err := a.Adopt(ctx, unknownOn(day))
			if err != nil && !errors.Is(err, store.ErrNotFound) { // a file that is gone has been replaced
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			if len(unknownOn(day)) > len(problems) {
				left = append(left, day.Day)
			}
			return nil
		})
	}
	err = group.Wait()
	return left, cmp.Or(err, a.Ledger().Flush(ctx))
}

// describe reads a whole file, and returns its entry for the ledger.
func (a *Archive) describe(ctx context.Context, file File) (ledger.File, error) {
	entry, _, err := a.inspect(ctx, file)
	return entry, err
}

func (a *Archive) inspect(ctx context.Context, file File) (entry ledger.File, opened *format.File, _ error) {
	entry = ledger.File{Name: file.Name(), Size: file.Size}
	options := &ReadOptions{Thorough: true, groupsAhead: groupsAhead, OnOpen: func(_ File, content *format.File) error {
		entry.Format = content.Version()
		opened = content
		return nil
	}}
	keys := a.Index.NewKeys()
	err := a.eachStoredRow(ctx, file, options, func(row *format.Row) {
		entry.Count(row)
		keys.Add(row.PK)
	})
	if err == nil && !a.noncurrent {
		a.Index.Offer(ctx, file.Object, keys)
	}
	return entry, opened, err
}

// adopt reads a file, and lists it in the ledger. It leaves out one with another archive's
// field ids, whose values Iceberg would show in the wrong columns. Compaction writes that anew.
func (a *Archive) adopt(ctx context.Context, file File, before *ledger.Day) error {
	entry, content, err := a.inspect(ctx, file)
	if err != nil {
		return err
	}
	if ours, err := a.HasOurFieldIDs(ctx, content); !ours {
		return err
	}
	err = a.Ledger().Update(ctx, file.Day, func(record *ledger.Day) error {
		record.Adopt(entry, before)
		return nil
	})
	if err == nil {
		a.advance()
	}
	return err
}

// FileOf returns the file that an entry of the ledger describes.
func FileOf(entry ledger.File) File {
	name, _ := format.ParseDataKey(entry.Name)
	return File{Object: store.Object{Key: entry.Name, Size: entry.Size}, DataName: name}
}

// RecordRemovals counts in the ledger the deletions that were erased outside a
// replacement. Call it before the last copy of them is deleted.
func (a *Archive) RecordRemovals(ctx context.Context, removals *ledger.Removals) error {
	return a.Ledger().RecordRemovals(ctx, removals)
}

// UpdateManifest changes archive.json. If that starts the archive, it has a ledger from then on.
func (a *Archive) UpdateManifest(ctx context.Context, change func(*Manifest) error) (*Manifest, error) {
	m, err := UpdateManifest(ctx, a.store, change)
	if err != nil {
		return m, err
	}
	if m.Format > format.FirstVersion && !a.HasLedger() {
		a.useLedger()
	}
	a.raisedTo3.Store(m.Format == format.LatestVersion && a.Manifest.Format < m.Format)
	return m, nil
}
