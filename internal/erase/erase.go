// Package erase removes rows for good. An erasure is a marker, and then a sweep.
//
// The sweep is the same for a user and for the maintainer. It looks wherever some stored marker has
// not been yet, and deletes only what it has read and found to hold an erased row.
//
//	erase.go     a user's request: the marker, and the receipt
//	refuse.go    the requests that are refused before the marker is stored
//	listed.go    the rows that a marker cannot recognize, and so lists before it is stored
//	found.go     where a preview's rows hold the value
//	sweep.go     the phases of a sweep, and its report
//	search.go    which objects are read, and what their rows are tested for
//	records.go   the failure bucket and the quarantine, and their noncurrent versions
//	files.go     the data files
//	versions.go  the noncurrent versions of data files
//	index.go     the key index, and its noncurrent versions
//	remover.go   the deletes, which a preview leaves out
package erase

import (
	"cmp"
	"context"
	"slices"
	"time"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/archive/marker"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/job"
	"ttlarchive/internal/query"
	"ttlarchive/internal/store"
)

// Request is a request to erase rows.
type Request struct {
	Selector query.Selector // with a term, unless it is not hashable
	// Named, if set, holds the rows that the user has named. The selector must take no others.
	Named *query.Selector
	// Redact, if set, is the paths to take out of the selected rows, which stay.
	Redact []item.Path
	Moment time.Time
	// Reference is kept with the erasure, in the clear. It may be a ticket number.
	Reference string
	Failures  store.Store // or nil
	Preview   bool
}

// Receipt is what an erasure did, or would do. It holds none of its values.
type Receipt struct {
	Preview   bool      `json:"preview"`
	Marker    string    `json:"marker,omitempty"`
	Moment    time.Time `json:"moment"`
	Reference string    `json:"reference,omitempty"`
	// Redacted is the paths of a redaction. The counts are then of what had any of them, and has stayed.
	Redacted []item.Path `json:"redacted,omitempty"`
	// Resumed means that an earlier run was cut short. What that run removed is not counted.
	Resumed bool `json:"resumed,omitempty"`
	// Listed means that the erasure takes what matches now, and stops no other row that arrives later.
	Listed bool `json:"listed,omitempty"`

	Rows              int64 `json:"rows"` // copies included
	Files             int   `json:"files"`
	QuarantineRecords int64 `json:"quarantine_records"`
	QuarantineObjects int   `json:"quarantine_objects"`
	FailureRecords    int64 `json:"failure_records"`
	FailureObjects    int   `json:"failure_objects"`
	Versions          int   `json:"noncurrent_versions"`

	// Untested counts rows and records that lack what the selector asks about.
	Untested int64 `json:"untested"`
	// Unsearched counts those with a binary that could not be opened. They stay.
	Unsearched int64 `json:"unsearched"`
	// Later counts those that match, but arrived while the erasure ran and are dated after its moment. They stay.
	Later int64 `json:"later"`
	// Held counts the selected rows and records that a hold keeps. They go once it is released.
	Held int64 `json:"held"`
	// Mentions counts those that hold a value of Anywhere only inside longer text. They stay.
	Mentions int64 `json:"mentions"`
	// MentionsUncounted means that some files were read by hashes alone, which show no mention.
	MentionsUncounted bool `json:"mentions_uncounted,omitempty"`
	// Found says where the rows of a preview hold the value, and FoundPartial that it leaves some out.
	Found        []Found `json:"found,omitempty"`
	FoundPartial bool    `json:"found_partial,omitempty"`
	// Problems lists what could not be read or removed.
	Problems []*store.Problem `json:"problems"`
}

// MatchedNothing reports whether no row or record was selected, or may have been.
func (r *Receipt) MatchedNothing() bool {
	records := r.QuarantineRecords + r.FailureRecords
	found := r.Rows + records + r.Untested + r.Unsearched + r.Later + r.Held + r.Mentions
	return !r.Resumed && found == 0 && r.Versions == 0 && len(r.Problems) == 0
}

// Run stores an erasure's marker, and then removes what it covers. From the
// marker on, no command shows those rows, and the maintainer finishes whatever
// is left undone. The receipt counts even with an error.
func Run(ctx context.Context, a *archive.Archive, request Request) (Receipt, error) {
	e, err := Begin(ctx, a, request)
	if err != nil {
		return e.Report.Final(), err
	}
	sweeping := e.sweep.jobOf(e.Report)
	if e.Report.Listed && !request.Preview { // the selector has nothing more to tell
		if sweeping, err = e.Job(ctx, a); err != nil {
			return e.Report.Final(), err
		}
	}
	report, err := job.Run(ctx, sweeping)
	if err != nil {
		return report.Final(), err
	}
	return e.End(ctx, report)
}

// Erasure is one whose marker is stored, and whose data files are yet to be
// swept. Its JSON names the marker, and holds nothing of the selector.
type Erasure struct {
	Marker      string `json:"marker"`
	MarkerBytes int64  `json:"marker_bytes"`
	// Report is what has been done so far.
	Report Report `json:"report"`

	// Only the process that called Begin has these.
	sweep    *sweep
	failures store.Store
}

// Begin stores the marker, and sweeps the records, which are few. It goes the way that replay and
// compaction move them, so that none can slip past. The erasure's report counts even with an error.
func Begin(ctx context.Context, a *archive.Archive, request Request) (*Erasure, error) {
	e := &Erasure{failures: request.Failures}
	e.Report.Preview = request.Preview
	holds, err := a.Holds(ctx)
	if err := cmp.Or(err, a.MustHaveHolds(holds)); err != nil {
		return e, err
	}
	m, err := marker.New(
		holds, &request.Selector, a.Manifest.Salt, request.Moment, request.Reference, request.Redact...)
	if err != nil {
		return e, err
	}
	e.Marker = m.Key()
	e.MarkerBytes = m.Object().Size
	e.Report.Moment = m.Moment
	e.Report.Listed = m.Listed
	e.Report.Reference = request.Reference
	e.Report.Redacted = m.Redact
	if err := refusePaths(ctx, a, m, request); err != nil {
		return e, err
	}
	if err := refuseMisspelled(ctx, a, m, request); err != nil {
		return e, err
	}
	if err := refuseUnnamed(ctx, a, m, &request); err != nil {
		return e, err
	}
	var seen Receipt
	if !request.Preview {
		if seen, err = storeMarker(ctx, a, m, &request); err != nil {
			return e, err
		}
		e.Report.Marker = a.Store().URL(m.Key())
	}
	e.sweep, err = sweepFor(ctx, a, m, &request.Selector, request.Preview)
	if err != nil {
		return e, err
	}
	e.Report.Resumed = e.sweep.asked.twins != nil
	e.Report.MentionsUncounted = e.Report.Resumed && m.SearchesWholeItem()
	if m.Listed {
		if err := e.countWhatStays(ctx, seen, &request); err != nil {
			return e, err
		}
	}
	return e, e.sweep.records(ctx, request.Failures, &e.Report)
}

// Digest is the same for erasures of the same rows. It is made of keyed hashes.
func (e *Erasure) Digest() string { return e.sweep.asked.marker.SelectorDigest() }

// StorePreview stores the marker of a preview in a folder of the archive where it
// is not in force, so that other processes can read it. Any other marker is stored already.
func (e *Erasure) StorePreview(ctx context.Context, folder string) error {
	if !e.Report.Preview {
		return nil
	}
	m := e.sweep.asked.marker
	m.MoveTo(folder)
	e.Marker = m.Key()
	return m.Put(ctx, e.sweep.archive.Store())
}

// Job returns the sweep of the data files, for a process that has only the erasure's JSON.
func (e *Erasure) Job(ctx context.Context, a *archive.Archive) (job.Job[Report], error) {
	m, err := e.readMarker(ctx, a)
	if err != nil {
		return job.Job[Report]{}, err
	}
	s, err := sweepFor(ctx, a, m, nil, e.Report.Preview)
	if err != nil {
		return job.Job[Report]{}, err
	}
	start := e.Report
	start.MentionsUncounted = m.SearchesWholeItem()
	return s.jobOf(start), nil
}

func (e *Erasure) readMarker(ctx context.Context, a *archive.Archive) (*marker.Marker, error) {
	if e.sweep != nil {
		return e.sweep.asked.marker, nil
	}
	return marker.Read(ctx, a.Store(), store.Object{Key: e.Marker, Size: e.MarkerBytes})
}

// End follows the job. If that has started over, its tombstones may identify more
// records, and the erasure is finished only once those have gone too.
func (e *Erasure) End(ctx context.Context, report Report) (Receipt, error) {
	if report.Preview {
		receipt := report.Final()
		err := e.locate(ctx, report.Matched, &receipt)
		return receipt, err
	}
	if report.Pass == 0 {
		return report.Final(), nil
	}
	err := e.sweep.records(ctx, e.failures, &report)
	if err == nil {
		err = e.sweep.markFinished(ctx, &report)
	}
	return report.Final(), err
}

// sweepFor returns the sweep that answers for a marker. The selector may be nil.
func sweepFor(
	ctx context.Context, a *archive.Archive, m *marker.Marker, selector *query.Selector, preview bool,
) (*sweep, error) {
	s := newSweep(a, preview)
	s.asked = &question{marker: m, selector: selector}
	if preview {
		s.asked.adjust = s.coverLater
		return s, nil
	}
	var err error
	s.asked.twins, err = unfinishedTwins(ctx, a, m)
	return s, err
}

// coverLater counts as erased what the erasure itself would give a tombstone, in coverAhead.
func (s *sweep) coverLater(_ context.Context, c *query.Candidate, finding marker.Finding) (marker.Finding, error) {
	if finding.Outcome == marker.Later {
		finding = s.erasures.Load().Covered(s.asked.marker, c)
	}
	return finding, nil
}

// unfinishedTwins returns the keys of the earlier markers of the same selector whose sweeps were cut short.
func unfinishedTwins(ctx context.Context, a *archive.Archive, m *marker.Marker) (twins []string, _ error) {
	set, err := a.Erasures(ctx)
	if err != nil || !slices.ContainsFunc(set.Keys(), func(key string) bool { return key != m.Key() }) {
		return nil, err
	}
	register, err := a.Ledger().Erasures(ctx)
	if err != nil {
		return nil, err
	}
	return set.Twins(ctx, m, func(key string) bool { return register[key].Finished.IsZero() })
}

// jobOf returns the sweep of the data files for a request.
func (s *sweep) jobOf(start Report) job.Job[Report] {
	start.Pass = 0
	return job.Job[Report]{
		Archive: s.archive,
		Phases:  append(s.phases(), job.Phase[Report]{Name: "vouch", Step: s.vouch, NeedsAll: true}),
		Start:   start,
		Preview: start.Preview,
	}
}

// vouch ends the job. It finishes the erasure too, unless End has records to look at.
func (s *sweep) vouch(ctx context.Context, report *Report) error {
	// An engine that has written to the Iceberg table may have copied rows.
	_, foreign, err := s.archive.CheckTable(ctx)
	report.Problems = append(report.Problems, foreign...)
	if err != nil || report.Preview {
		return err
	}
	if report.Relisted { // another process has removed some rows, or a worker that could not say so
		removed, err := removedByCause(ctx, s.archive)
		if err != nil {
			return err
		}
		report.Rows = max(report.Rows, removed[ledger.ErasedRow(s.asked.marker.Key())])
	}
	if err := s.remover.removePartialFiles(ctx); err != nil || report.Pass > 0 {
		return err
	}
	return s.markFinished(ctx, report)
}

// markFinished records what the erasure has left, and that it is finished, if nothing casts doubt on that.
func (s *sweep) markFinished(ctx context.Context, report *Report) error {
	final := report.Final()
	if len(final.Problems) > 0 {
		return nil
	}
	keys := append(slices.Clip(s.asked.twins), s.asked.marker.Key())
	left := ledger.Left{
		Mentioned: final.Mentions, MentionsUncounted: final.MentionsUncounted,
		Untested: final.Untested, Unsearched: final.Unsearched, Held: final.Held,
	}
	// This comes first, so that no erasure is seen finished without it.
	if err := s.archive.Ledger().RecordLeft(ctx, keys, left); err != nil || final.Later+final.Held > 0 {
		return err
	}
	return s.archive.Ledger().MarkFinished(ctx, keys)
}

// storeMarker puts an erasure in force. An archive of format 1 is raised first,
// so that its ledger counts what this erasure removes.
func storeMarker(ctx context.Context, a *archive.Archive, m *marker.Marker, request *Request) (Receipt, error) {
	if err := a.BeginWriting(ctx); err != nil {
		return Receipt{}, err
	}
	if m.Format == format.LatestVersion {
		if err := a.RaiseToFormat3(ctx); err != nil {
			return Receipt{}, err
		}
	}
	seen, err := coverAhead(ctx, a, m, request)
	if err != nil {
		return seen, err
	}
	return seen, a.PutMarker(ctx, m)
}

// look returns a sweep that finds nothing to erase, and shows see what a request selects,
// from any goroutine. What it cannot read is left for the erasure itself to report.
func look(
	a *archive.Archive, m *marker.Marker, request *Request, see func(context.Context, *query.Candidate) error,
) *sweep {
	s := newSweep(a, true)
	s.asked = &question{marker: m, selector: &request.Selector}
	s.asked.adjust = func(ctx context.Context, c *query.Candidate, finding marker.Finding) (marker.Finding, error) {
		switch {
		case finding.By == m || finding.Outcome == marker.Later || slices.Contains(finding.Waiting, m):
			return marker.Finding{}, see(ctx, c)
		case finding.Outcome == marker.Erased:
			return marker.Finding{}, nil
		}
		return finding, nil
	}
	return s
}
