//go:build unix

package main

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/store"
)

const (
	madeUpFileBytes = 250 * megabyte
	madeUpHourRows  = 80_000
	madeUpDays      = 1096
)

var madeUpStart = format.Today(time.Date(2023, 1, 1, 0, 0, 0, 0, time.UTC))

// madeUp is a directory that lists three years of full data files, and has none of them.
type madeUp struct {
	store.Store
	files    int
	replaced int // how many of the first files a rewrite has replaced
}

func (m madeUp) perDay() int { return (m.files + madeUpDays - 1) / madeUpDays }

func (m madeUp) file(i, generation int) archive.File {
	day := madeUpStart + format.Day(i/m.perDay())
	name := format.DataName{Day: day, Generation: generation, Hash: fmt.Sprintf("%032x", i)}
	return archive.File{Object: store.Object{Key: name.Key(), Size: madeUpFileBytes}, DataName: name}
}

// days yields the files of each day in the order of their names, and the names of those that were replaced.
func (m madeUp) days(yield func(files []archive.File, retired []string) bool) {
	for first := 0; first < m.files; first += m.perDay() {
		var old, rewritten []archive.File
		var retired []string
		for i := first; i < min(first+m.perDay(), m.files); i++ {
			if i >= m.replaced {
				old = append(old, m.file(i, 1))
				continue
			}
			rewritten = append(rewritten, m.file(i, 2))
			retired = append(retired, m.file(i, 1).Key())
		}
		if !yield(slices.Concat(old, rewritten), retired) {
			return
		}
	}
}

// List implements store.Store.
func (m madeUp) List(ctx context.Context, prefix string) iter.Seq2[store.Object, error] {
	if !strings.HasPrefix(prefix, format.DataPrefix) {
		return m.Store.List(ctx, prefix)
	}
	return func(yield func(store.Object, error) bool) {
		for files := range m.days {
			for _, file := range files {
				if strings.HasPrefix(file.Key(), prefix) && !yield(file.Object, nil) {
					return
				}
			}
		}
	}
}

// writeLedger stores the ledger that goes with the listing. It writes each
// part at once, as Ledger.Update would write it again for each day.
func (m madeUp) writeLedger(ctx context.Context) error {
	type part struct {
		Format int                        `json:"format"`
		Days   map[format.Day]*ledger.Day `json:"days"`
	}
	counts := ledger.Counts{format.ReasonTTL: new(ledger.Hours(slices.Repeat([]int64{madeUpHourRows}, 24)))}
	parts := map[string]part{}
	for files, retired := range m.days {
		day := files[0].Day
		record := &ledger.Day{Retired: retired}
		for _, file := range files {
			record.Files = append(record.Files, ledger.File{
				Name: file.Key(), Size: file.Size, Rows: counts.Total(), Counts: counts, Added: day.Start().UnixMilli(),
				Earliest: new(item.TimeOf(day.Start())), Latest: new(item.TimeOf((day + 1).Start()) - 1),
			})
		}
		key := ledger.PartKey(day)
		if parts[key].Days == nil {
			parts[key] = part{Format: format.Version, Days: map[format.Day]*ledger.Day{}}
		}
		parts[key].Days[day] = record
	}
	for key, p := range parts {
		if err := putLines(ctx, m, key, p); err != nil {
			return err
		}
	}
	return nil
}
