package audit

import (
	"context"
	"errors"
	"slices"
	"sync"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/archive/marker"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
	"ttlarchive/internal/store"
	"ttlarchive/internal/ui"
)

const (
	// mendingDays is how long after its expiry an imported item may have been deleted.
	// Its row lies in the day of the expiry, and DynamoDB counts it on the day of the deletion.
	mendingDays = 7
	// searchedDays is how long after an imported row's day the stream's row of the same life is looked for.
	searchedDays = 30
)

// shortfall is what a day lacks once its neighbors have made up what they can.
type shortfall struct {
	day     format.Day
	missing int64
}

// standIns counts the imported rows of a day that can stand for a deletion which the stream did not bring.
type standIns struct {
	dated   int64 // with a time of deletion, so only for their own day
	undated int64
}

// shortfalls picks the days that lack deletions from the differences of consecutive days.
func (r *auditor) shortfalls(from format.Day, differences []ledger.Hours) (short []shortfall) {
	for i, hours := range differences {
		missing, _ := missingOf(hours)
		if day := from + format.Day(i); missing > 0 && day < r.today {
			short = append(short, shortfall{day: day, missing: missing})
		}
	}
	return short
}

// mend returns how many imported rows stand in on each short day. The oldest day
// chooses first and takes the oldest rows, which leaves the most for later days.
func (r *auditor) mend(ctx context.Context, short []shortfall) (map[format.Day]int64, error) {
	// Earlier days have the first claim, so that the range changes no verdict.
	for {
		rivals, err := r.rivalsOf(ctx, short[0].day)
		if err != nil {
			return nil, err
		}
		if len(rivals) == 0 {
			break
		}
		short = slices.Concat(rivals, short)
	}
	if err := r.skipHistory(ctx, short[0].day); err != nil {
		return nil, err
	}
	mended := map[format.Day]int64{}
	used := map[format.Day]int64{}
	for _, s := range short {
		if s.day < r.streamFrom {
			continue
		}
		first := max(firstSource(s.day), r.streamFrom)
		if err := r.countStandIns(ctx, first, s.day); err != nil {
			return nil, err
		}
		mended[s.day] = min(s.missing, r.tallies[s.day].standIns.dated)
		for source := first; source <= s.day; source++ {
			taken := min(s.missing-mended[s.day], r.tallies[source].standIns.undated-used[source])
			mended[s.day] += taken
			used[source] += taken
		}
	}
	return mended, nil
}

// life is an item's key and its expiry.
type life struct {
	pk, sk string
	expiry item.Time
}

func lifeOf(row *format.Row) life {
	return life{pk: string(row.PK), sk: string(row.SK), expiry: row.ExpiresAt}
}

// countStandIns fills in the standIns of the days that lack them.
func (r *auditor) countStandIns(ctx context.Context, from, to format.Day) error {
	lives := map[life][]*format.Row{}
	for day := from; day <= to; day++ {
		t := r.tallies[day]
		if t.standIns != nil {
			continue
		}
		t.standIns = &standIns{undated: t.importedRemoved}
		if t.importedStored == 0 {
			continue
		}
		rows, err := r.readImported(ctx, day)
		if err != nil {
			return err
		}
		for _, row := range rows {
			lives[lifeOf(row)] = append(lives[lifeOf(row)], row)
		}
	}
	if err := r.dropKnownLives(ctx, lives, from, to); err != nil {
		return err
	}
	for _, rows := range lives {
		for _, row := range rows {
			switch counts := r.tallies[row.Day()].standIns; {
			case row.ExpiresAt != item.NoTime && format.DayOf(row.ExpiresAt) < r.streamFrom:
			case row.DeletedAt != item.NoTime:
				counts.dated++
			default:
				counts.undated++
			}
		}
	}
	return nil
}

// readImported returns the identities of a day's imported rows, unless the ledger has them as removed or outranked.
func (r *auditor) readImported(ctx context.Context, day format.Day) (rows []*format.Row, err error) {
	removed, err := r.archive.Ledger().ReadRemoved(ctx, day)
	if err != nil {
		return nil, err
	}
	verdictOn, err := r.archive.Ledger().Superseded(ctx, day)
	if err != nil {
		return nil, err
	}
	use := func(row *format.Row) error {
		if !archive.IsImported(row) || verdictOn != nil && verdictOn(row) == ledger.Outranked {
			return nil
		}
		if _, counted := removed.CauseOf(row); !counted {
			rows = append(rows, identityOf(row))
		}
		return nil
	}
	files := archive.Pick(r.files[day], func(file archive.File) bool {
		entry, known := r.survey.Ledger.Day(day).File(file.Name())
		return !known || importedOf(entry.Counts) > 0
	})
	_, err = r.archive.EachRow(ctx, files, r.erasures, use)
	if errors.Is(err, store.ErrNotFound) { // they have been merged since the listing
		rows = nil
		q := &archive.Query{Selector: query.Selector{Days: format.OneDay(day)}, SkipDamaged: true}
		err = r.archive.Find(ui.Quiet(ctx), q, use)
	}
	return rows, err
}

// dropKnownLives leaves out the imported rows of some days for whose life the archive has better evidence.
func (r *auditor) dropKnownLives(ctx context.Context, lives map[life][]*format.Row, from, to format.Day) error {
	if len(lives) == 0 {
		return nil
	}
	var mu sync.Mutex
	see := func(evidence *format.Row) {
		mu.Lock()
		defer mu.Unlock()
		known := lifeOf(evidence)
		if rows, sought := lives[known]; sought {
			lives[known] = slices.DeleteFunc(rows, func(row *format.Row) bool { return outranks(evidence, row) })
		}
	}
	days := format.Days{From: &from, To: new(to + searchedDays)}
	quarantine, err := readQuarantine(ctx, r.archive.Store(), r.settings, days)
	if err != nil {
		return err
	}
	for _, day := range quarantine {
		for _, record := range day.records {
			see(record)
		}
	}
	var keys []query.Key
	for l := range lives {
		keys = append(keys, query.Key{PK: l.pk})
	}
	q := &archive.Query{
		Selector:     query.Selector{Days: days},
		WithoutItems: true,
		SkipDamaged:  true, // a row that is lost is no evidence
	}
	q.Keys(keys)
	use := func(row *format.Row) error {
		see(row)
		return nil
	}
	return r.archive.FindWithErased(ui.Quiet(ctx), q, use, func(row *format.Row, _ *marker.Marker) { see(row) })
}

// outranks reports whether a row tells more of a life's end than an imported row of that life. It says so more
// often than archive.Outranks, which decides what is dropped: in doubt, an imported row must not mend a day.
func outranks(evidence, imported *format.Row) bool {
	if evidence.Day() > imported.Day()+searchedDays {
		return false
	}
	return !archive.IsImported(evidence) || evidence.DeletedAt != item.NoTime && imported.DeletedAt == item.NoTime
}

// firstSource is the earliest day whose imported rows can stand in on a day.
func firstSource(day format.Day) format.Day { return max(day-mendingDays, format.Undated+1) }

// rivalsOf counts the days that a day can take imported rows from, and returns
// the earlier shortfalls that can take the same rows.
func (r *auditor) rivalsOf(ctx context.Context, day format.Day) ([]shortfall, error) {
	if err := r.countDays(ctx, firstSource(day), day); err != nil {
		return nil, err
	}
	for source := firstSource(day); source < day; source++ {
		if r.tallies[source].hasImported() {
			differences, err := r.differences(ctx, source, day-1)
			return r.shortfalls(source, differences), err
		}
	}
	return nil, nil
}

// skipHistory moves streamFrom past the first days, if all that they hold was imported.
// An import of old items moves the archive's first day back, but the stream lost nothing
// on the days between. It looks only if that can matter for a short day, or a later one.
func (r *auditor) skipHistory(ctx context.Context, short format.Day) error {
	limit := r.today
	if r.archive.HasLedger() {
		limit = format.Today(r.survey.Ledger.Created) - 1 // a new stack's first day
	}
	if short > limit+mendingDays {
		return nil
	}
	imported := false
	day := r.firstDay
	for ; day < limit && day <= r.to; day++ {
		if err := r.countDays(ctx, day, day); err != nil {
			return err
		}
		t := r.tallies[day]
		if accounted := t.accounted(); accounted.Total() > 0 || t.damaged || t.lossAccepted {
			break
		}
		imported = imported || t.hasImported()
	}
	if imported {
		r.streamFrom = day
	}
	return nil
}
