package importer

import (
	"bytes"
	"context"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
)

// The days that are recorded at once have their standings in memory. Small days mostly wait for the store.
const (
	largeDaysInFlight = 4
	smallDaysInFlight = 16
	smallDayRows      = 100_000
)

// docket carries the fates of imported rows to the ledger, and from there to the files.
type docket struct {
	archive *archive.Archive
	idOf    func(*format.Row) ledger.CopyID

	standings   map[format.Day]map[ledger.CopyID]ledger.Standing
	verdictDays map[format.Day]bool
	expiryDay   format.Day // of the last life
	// takeBacks lift the verdicts on copies that are about to be stored again.
	takeBacks  ledger.Rulings
	rulings    ledger.Rulings
	rows       map[format.Day]int // imported ones, new or stored
	hasLosers  map[format.Day]bool
	superseded int
}

func newDocket(a *archive.Archive, idOf func(*format.Row) ledger.CopyID) *docket {
	return &docket{
		archive:     a,
		idOf:        idOf,
		standings:   map[format.Day]map[ledger.CopyID]ledger.Standing{},
		verdictDays: map[format.Day]bool{},
		takeBacks:   ledger.Rulings{},
		rulings:     ledger.Rulings{},
		rows:        map[format.Day]int{},
		hasLosers:   map[format.Day]bool{},
	}
}

// lookUp gives a life's imported rows their standings. Lives must come in the order of expiry.
func (d *docket) lookUp(ctx context.Context, l life) (err error) {
	if day := format.DayOf(max(l[0].ExpiresAt, 0)); day != d.expiryDay {
		d.expiryDay = day
		maps.DeleteFunc(d.standings, func(read format.Day, _ map[ledger.CopyID]ledger.Standing) bool {
			return read < day
		})
	}
	for i, w := range l {
		if !archive.IsImported(w.Row) {
			continue
		}
		// When an import is repeated, nearly every life is one copy twice.
		if i > 0 && archive.IsImported(l[i-1].Row) && isSameCopy(l[i-1].Row, w.Row) {
			w.id = l[i-1].id
			w.standing = l[i-1].standing
			continue
		}
		day := w.Day()
		stands := l.isLoneNewRow() && !d.hasVerdicts(day)
		if !stands || w.exported != 0 {
			w.id = d.idOf(w.Row)
		}
		if stands {
			continue
		}
		if d.standings[day] == nil {
			d.standings[day], err = d.archive.Ledger().Standings(ctx, day)
			if err != nil {
				return err
			}
		}
		w.standing = d.standings[day][w.id]
	}
	return nil
}

// isSameCopy reports whether two rows agree in all that makes up a CopyID.
func isSameCopy(a, b *format.Row) bool {
	return format.Compare(a, b) == 0 && bytes.Equal(a.Item, b.Item) && bytes.Equal(a.ItemTypes, b.ItemTypes) &&
		slices.Equal(a.Excluded, b.Excluded)
}

// hasVerdicts reports whether the ledger had a verdict on any row of a day, when the day was first asked about.
func (d *docket) hasVerdicts(day format.Day) bool {
	has, known := d.verdictDays[day]
	if !known {
		has = d.archive.Ledger().Cached(day).HasSuperseded
		d.verdictDays[day] = has
	}
	return has
}

// note takes in the fates of a life. It must come before the life's new rows are stored.
func (d *docket) note(l life) {
	for i, w := range l {
		if !archive.IsImported(w.Row) {
			continue
		}
		d.rows[w.Day()]++
		// A stored copy shares its standing with the same copy in another file, and with one that is stored anew.
		isTwin := func(other *witness) bool { return other.id == w.id && other.fate == toStore }
		isRepeat := func(other *witness) bool { return other.id == w.id && other.isStored() }
		if w.isStored() && (slices.ContainsFunc(l, isTwin) || slices.ContainsFunc(l[:i], isRepeat)) {
			continue
		}
		switch w.fate {
		case kept, toStore:
			d.noteWinner(w, len(l) > 1)
		case outranked:
			d.noteLoser(w, ledger.Outranked)
		case outdated:
			d.noteLoser(w, ledger.Outdated)
		case redundant, inConflict, inRivalry:
		}
	}
}

func (d *docket) noteWinner(w *witness, contested bool) {
	d.rulings.NoteDay(w.Day())
	standing := ledger.Standing{Exported: max(w.latest, w.asOf())}
	if w.standing.Verdict != ledger.Stands {
		d.takeBacks.Note(w.Day(), w.id, standing)
	}
	if standing != w.standing || contested && w.isNew() {
		d.rulings.Note(w.Day(), w.id, standing)
	}
}

func (d *docket) noteLoser(w *witness, verdict ledger.Verdict) {
	d.hasLosers[w.Day()] = true
	d.superseded++
	d.rulings.Note(w.Day(), w.id, ledger.Standing{Verdict: verdict, Exported: w.standing.Exported})
}

// takeBackVerdicts must come before the copies are stored, or a merge would drop them again.
func (d *docket) takeBackVerdicts(ctx context.Context) error {
	err := d.record(ctx, d.takeBacks)
	if err == nil {
		clear(d.takeBacks)
	}
	return err
}

func (d *docket) record(ctx context.Context, rulings ledger.Rulings) error {
	days, ctx := errgroup.WithContext(ctx)
	days.SetLimit(d.daysInFlight())
	for _, day := range slices.Sorted(maps.Keys(rulings)) {
		days.Go(func() error { return d.archive.Ledger().RecordRulings(ctx, day, rulings) })
	}
	return days.Wait()
}

func (d *docket) daysInFlight() int {
	for _, rows := range d.rows {
		if rows > smallDayRows {
			return largeDaysInFlight
		}
	}
	return smallDaysInFlight
}

// Report is what became of the files that held superseded rows.
type Report struct {
	Steps    []archive.Step
	Problems []*store.Problem

	// reprieved counts the outdated rows whose better copy is gone.
	reprieved int
}

// close records the rulings, and replaces the files that hold losers. The winners must be stored.
func (d *docket) close(ctx context.Context) (Report, error) {
	if err := d.record(ctx, d.rulings); err != nil || len(d.hasLosers) == 0 {
		return Report{}, err
	}
	erasures, err := d.archive.TrackErasures(ctx)
	if err != nil {
		return Report{}, err
	}
	job := &dropper{docket: d, erasures: erasures}
	for _, day := range slices.Sorted(maps.Keys(d.hasLosers)) {
		if err := job.dropLosers(ctx, day); err != nil {
			return job.report, err
		}
	}
	return job.report, nil
}
