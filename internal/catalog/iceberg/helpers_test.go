package iceberg_test

import (
	"strings"
	"sync"
	"testing"
	"time"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/catalog/iceberg/icebergtest"
	"ttlarchive/internal/compact"
	"ttlarchive/internal/erase"
	"ttlarchive/internal/format"
	"ttlarchive/internal/maintain"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
	"ttlarchive/internal/verify"
)

const someDay format.Day = 20_000

var (
	on  = settings.Text{Iceberg: settings.On}
	off = settings.Text{Iceberg: settings.Off}
)

// site is an archive and its catalog. Each delete is checked against both snapshots.
type site struct {
	t      *testing.T
	stored store.Store
	entry  *icebergtest.Entry
	// hook, if set, sees each request.
	hook storetest.Hook
}

func siteIn(t *testing.T, stored store.Store, text settings.Text) *site {
	s := &site{t: t, stored: stored, entry: new(icebergtest.Entry)}
	s.set(text)
	return s
}

// published has a table over two days, in two months.
func published(t *testing.T) (_ *site, keys []string) {
	s := siteIn(t, new(storetest.Versioned), on)
	keys = append(archivetest.Feed(t, s.stored, someDay, 0, 3), archivetest.Feed(t, s.stored, someDay+40, 0, 2)...)
	s.compact()
	return s, keys
}

// with returns the same site, as a process sees it whose requests pass a hook.
func (s *site) with(hook storetest.Hook) *site {
	hooked := *s
	hooked.hook = hook
	return &hooked
}

// pausedAt runs meanwhile just before the first such request.
func (s *site) pausedAt(op storetest.Op, prefix string, meanwhile func()) *site {
	var once sync.Once
	s.t.Cleanup(func() { once.Do(func() { s.t.Errorf("there was no %s of %s", op, prefix) }) })
	return s.with(func(o storetest.Op, key string) error {
		if o == op && strings.HasPrefix(key, prefix) {
			once.Do(meanwhile)
		}
		return nil
	})
}

func (s *site) failingAt(op storetest.Op, prefix string) *site {
	return s.with(func(o storetest.Op, key string) error {
		if o == op && strings.HasPrefix(key, prefix) {
			return storetest.ErrStaged
		}
		return nil
	})
}

func (s *site) must(err error) {
	s.t.Helper()
	archivetest.Must(s.t, err)
}

func (s *site) set(text settings.Text) {
	parsed, err := settings.Parse(text)
	s.must(err)
	_, err = archive.UpdateManifest(s.t.Context(), s.stored, func(m *archive.Manifest) error {
		return m.Apply(s.t.Context(), s.stored, parsed)
	})
	s.must(err)
}

// open gives an archive in which every merged file counts as large.
func (s *site) open() *archive.Archive {
	via := storetest.Hooked{Store: icebergtest.Guard(s.t, s.stored, s.entry), Before: s.hook}
	a := archivetest.Open(s.t, via, icebergtest.Catalog{Entry: s.entry, Via: via}.Option())
	a.Limits.FullBytes = 1
	return a
}

func (s *site) tryCompact() (compact.Report, error) {
	return maintain.Compact(s.t.Context(), s.open(), compact.Options{})
}

func (s *site) compact() compact.Report {
	s.t.Helper()
	report, err := s.tryCompact()
	if err != nil || len(report.Problems) > 0 {
		s.t.Fatal(err, report.Problems)
	}
	return report
}

func (s *site) sync() {
	s.t.Helper()
	_, err := s.open().SyncTable(s.t.Context(), archive.SyncOptions{AllDays: true})
	s.must(err)
}

func (s *site) erase(keys ...string) erase.Receipt {
	s.t.Helper()
	request := erase.Request{Selector: archivetest.ByKeys(keys...), Moment: time.Now()}
	receipt, err := erase.Run(s.t.Context(), s.open(), request)
	s.must(err)
	return receipt
}

func (s *site) problems() []*store.Problem {
	s.t.Helper()
	report, err := verify.Run(s.t.Context(), s.open(), verify.Options{Quick: true})
	s.must(err)
	return report.Problems
}

func (s *site) repair() {
	s.t.Helper()
	report, err := maintain.Repair(s.t.Context(), s.open(), verify.RepairOptions{Write: true})
	s.must(err)
	if len(report.Problems) > 0 {
		s.t.Fatalf("the repair leaves %v", report.Problems)
	}
}

func (s *site) keys(prefix string) []string { return archivetest.Keys(s.t, s.stored, prefix) }

func (s *site) delete(prefix string) { s.must(s.stored.Delete(s.t.Context(), s.keys(prefix)...)) }

func (s *site) write(key, content string) {
	s.must(store.Update(s.t.Context(), s.stored, key, func([]byte) ([]byte, error) { return []byte(content), nil }))
}

// expect checks the table's rows, the catalog's entry, and that verify is content.
func (s *site) expect(rows int) {
	s.t.Helper()
	if got := icebergtest.ExpectRows(s.t, s.stored); got != rows {
		s.t.Errorf("the table has %d rows, want %d", got, rows)
	}
	if head := icebergtest.Head(s.t.Context(), s.stored); s.entry.Get() != head {
		s.t.Errorf("the catalog names %q, and the head %q", s.entry.Get(), head)
	}
	if problems := s.problems(); len(problems) > 0 {
		s.t.Errorf("verify reports %v", problems)
	}
}

func (s *site) expectNoTable() {
	s.t.Helper()
	if left := s.keys(format.IcebergPrefix); left != nil || s.entry.Get() != "" {
		s.t.Errorf("%q are left, and the catalog names %q", left, s.entry.Get())
	}
}
