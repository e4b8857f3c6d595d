package erase

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/keyindex"
	"ttlarchive/internal/archive/marker"
	"ttlarchive/internal/format"
	"ttlarchive/internal/job"
	"ttlarchive/internal/store"
)

// Report is what a sweep has done and found so far.
type Report struct {
	Receipt
	// Steps are the replacements of data files.
	Steps []archive.Step `json:"steps,omitempty"`
	// Matched holds the data files in which a preview has found its rows.
	Matched []archive.File `json:"matched,omitempty"`
	// Left counts the selected rows that stay, by their object, so that one that is read twice counts once.
	Left map[string]marker.Tally `json:"left,omitempty"`
	// Unparsed holds the objects of records that could not be read to their end, and Strays what
	// is no data file. Replay and verify report those too.
	Unparsed []*store.Problem `json:"unparsed,omitempty"`
	Strays   []*store.Problem `json:"strays,omitempty"`
	// Unsound holds the days whose data files have not all been read.
	Unsound []format.Day `json:"unsound,omitempty"`
	// Relisted means that a file has gone while the sweep ran.
	Relisted bool `json:"relisted,omitzero"`

	// Pass counts the times that the sweep has started over. Began stands for
	// the markers and tombstones that there were when it last started.
	Pass  int    `json:"pass,omitzero"`
	Began string `json:"began,omitempty"`
	// Removed means that this pass has removed something, and
	// Unchecked that it has stored an object that it has not read.
	Removed   bool `json:"removed,omitzero"`
	Unchecked bool `json:"unchecked,omitzero"`
	// Markers holds the keys of those that the sweep has set out to apply.
	Markers []string `json:"markers,omitempty"`
	// Waiting holds the keys of those from which a hold keeps a row.
	Waiting []string `json:"waiting,omitempty"`
}

// Add implements job.Report.
func (r *Report) Add(other Report) {
	r.Rows += other.Rows
	r.Files += other.Files
	r.Versions += other.Versions
	r.Problems = append(r.Problems, other.Problems...)
	r.Steps = append(r.Steps, other.Steps...)
	r.Matched = append(r.Matched, other.Matched...)
	r.Removed = r.Removed || other.Removed
	r.Unchecked = r.Unchecked || other.Unchecked
	r.wait(other.Waiting...)
	for object, tally := range other.Left {
		r.leave(object, tally)
		if r.Left[object] == (marker.Tally{}) {
			delete(r.Left, object)
		}
	}
}

// wait notes that some markers cannot be finished.
func (r *Report) wait(keys ...string) {
	for _, key := range keys {
		if !slices.Contains(r.Waiting, key) {
			r.Waiting = append(r.Waiting, key)
		}
	}
}

// leave notes what stays in an object.
func (r *Report) leave(object string, tally marker.Tally) {
	if r.Left == nil {
		r.Left = map[string]marker.Tally{}
	}
	r.Left[object] = staying(tally)
}

// asCopies is for the tally of a noncurrent version, whose held rows are mostly in a current object too.
func asCopies(tally marker.Tally) marker.Tally {
	tally.HeldCopies = tally.Held
	tally.Held = 0
	return tally
}

func staying(tally marker.Tally) marker.Tally {
	tally.Erased = 0
	tally.Redacted = 0
	tally.Partial = 0
	tally.Lives = 0
	return tally
}

// Final returns the receipt for a user.
func (r *Report) Final() Receipt {
	receipt := r.Receipt
	var heldCopies int64
	for tally := range maps.Values(r.Left) {
		receipt.Untested += tally.Untested - tally.Unsearched
		receipt.Unsearched += tally.Unsearched
		receipt.Held += tally.Held
		heldCopies += tally.HeldCopies
		receipt.Later += tally.Later
		receipt.Mentions += tally.Mentions
	}
	receipt.Held = cmp.Or(receipt.Held, heldCopies) // versions count where they alone have such rows
	receipt.Problems = store.Distinct(slices.Concat(r.Problems, r.Unparsed, r.Strays))
	return receipt
}

// Swept returns the keys of the markers that a sweep has applied to all of
// its objects, if it has ended without an error.
func (r *Report) Swept() []string {
	if r.Preview || len(r.Problems)+len(r.Unparsed)+len(r.Unsound) > 0 {
		return nil
	}
	return r.Markers
}

// SawSameAs reports whether two sweeps have gone by the same markers and tombstones.
// If not, the later one's tombstones may identify what the earlier has passed.
func (r *Report) SawSameAs(other Report) bool { return r.Began == other.Began }

// SweepRecords takes erased records out of the quarantine and the failure bucket, which may be nil.
// Its report counts even with an error, but then has swept no marker.
func SweepRecords(ctx context.Context, a *archive.Archive, failures store.Store) (report Report, _ error) {
	err := newSweep(a, false).records(ctx, failures, &report)
	if err != nil {
		report.Markers = nil
	}
	return report, err
}

// SweepData takes erased rows out of the data files of some days, and deletes
// the noncurrent versions that hold any.
func SweepData(ctx context.Context, a *archive.Archive, days format.Days) (Report, error) {
	return job.Run(ctx, job.Job[Report]{Archive: a, Days: days, Phases: Phases(a, false)})
}

// Phases returns the phases of SweepData, or of a preview of it.
func Phases(a *archive.Archive, preview bool) []job.Phase[Report] {
	return newSweep(a, preview).phases()
}

// sweep is what the phases share.
type sweep struct {
	archive *archive.Archive
	remover remover
	// asked, if set, is the marker that the report is about. Without it, that is all of them.
	asked *question
	// replaced holds, by name, the *search of each file that this process has replaced for its erased rows.
	replaced sync.Map

	// What follows is read again by each process, and with each listing.
	erasures  atomic.Pointer[archive.Erasures]
	firstPass bool
	unsound   []format.Day
	// indexed says which data files hold none of the keys that are asked about.
	indexed keyindex.Answer
}

func newSweep(a *archive.Archive, preview bool) *sweep {
	if preview {
		return &sweep{archive: a, remover: pretender{a}}
	}
	return &sweep{archive: a, remover: eraser{a}}
}

// phases sweeps the data files, and then the versions, which that adds to.
func (s *sweep) phases() []job.Phase[Report] {
	files := job.Phase[Report]{
		Name: "files", Counted: s.asked != nil,
		List: s.listFiles, Plan: s.planFiles, Run: s.sweepFiles, End: endFiles,
	}
	versions := job.Phase[Report]{
		Name: "versions", In: s.archive.Versions(),
		List: s.listVersions, Plan: s.planVersions, Run: s.sweepVersions, End: endVersions,
	}
	return append(s.inPasses(files, versions), job.Phase[Report]{Name: "index", Step: s.purgeIndex})
}

// inPasses repeats some phases until endPass finds no reason to.
func (s *sweep) inPasses(phases ...job.Phase[Report]) []job.Phase[Report] {
	return slices.Concat(
		[]job.Phase[Report]{{Name: "begin", Step: s.beginPass}},
		phases,
		[]job.Phase[Report]{{Name: "again", Again: s.endPass, From: "begin"}},
	)
}

// markers returns the stored markers, as this process has last read them.
func (s *sweep) markers(ctx context.Context) (*archive.Erasures, error) {
	if erasures := s.erasures.Load(); erasures != nil {
		return erasures, nil
	}
	return s.readMarkers(ctx)
}

func (s *sweep) readMarkers(ctx context.Context) (*archive.Erasures, error) {
	erasures, err := s.remover.readMarkers(ctx)
	s.erasures.Store(erasures)
	return erasures, err
}

func (s *sweep) beginPass(ctx context.Context, report *Report) error {
	erasures, err := s.readMarkers(ctx)
	if err != nil {
		return err
	}
	report.Began = signatureOf(erasures)
	report.Removed = false
	report.Unchecked = false
	if report.Pass == 0 && s.asked == nil {
		report.Markers = erasures.Keys()
	}
	return nil
}

// endPass reports whether to start over. New tombstones may identify rows that the sweep has passed. And an erasure
// that began meanwhile came too late for this one's outputs, and may have listed too early to see them.
func (s *sweep) endPass(ctx context.Context, report *Report) (again bool, _ error) {
	if !s.remover.isReal() || !report.Removed && (!report.Relisted || report.Pass > 0) {
		return false, nil
	}
	if err := s.remover.removePartialFiles(ctx); err != nil {
		return false, err
	}
	erasures, err := s.readMarkers(ctx)
	if err != nil || !report.Unchecked && signatureOf(erasures) == report.Began {
		return false, err
	}
	report.Pass++
	return true, nil
}

func signatureOf(erasures *archive.Erasures) string {
	return format.HashOf(fmt.Append(nil, erasures.Keys(), erasures.AllTombstones(), erasures.Holds().Digest()))
}
