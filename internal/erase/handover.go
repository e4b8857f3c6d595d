package erase

import (
	"context"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/marker"
	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
)

// Handover is an erasure whose work on the data files is left to others. Its JSON
// names the marker, and holds nothing of the selector.
type Handover struct {
	Marker      string `json:"marker"`
	MarkerBytes int64  `json:"marker_bytes"`
	// Receipt is what has been done so far.
	Receipt Receipt `json:"receipt"`

	// Only the process that called Begin has these.
	sweeper  *sweeper
	search   *selectorSearch
	failures store.Store
}

// Begin is the first part of Run: it stores the marker, and sweeps the records,
// which are few. Continue does the rest. The handover's receipt counts even with an error.
func Begin(ctx context.Context, a *archive.Archive, request Request) (*Handover, error) {
	h := &Handover{Receipt: Receipt{Preview: request.Preview}, failures: request.Failures}
	s, err := newSweeper(a, request.Preview)
	if err != nil {
		return h, err
	}
	h.sweeper = s
	err = a.KeepProgress(ctx, func() (err error) {
		h.search, err = s.startRequest(ctx, &request)
		if err != nil {
			return err
		}
		h.nameMarker()
		s.search = h.search
		err = s.sweepRequestedRecords(ctx, request.Failures)
		s.receipt.Resumed = h.search.resumed.Load()
		return err
	})
	h.Receipt = s.finishReceipt()
	return h, err
}

func (h *Handover) nameMarker() {
	object := h.search.marker.Object()
	h.Marker = object.Key
	h.MarkerBytes = object.Size
}

// Digest is the same for erasures of the same rows. It is made of keyed hashes.
func (h *Handover) Digest() string { return h.search.marker.SelectorDigest() }

// StorePreview stores the marker of a preview in a folder of the archive where it
// is not in force, so that workers can read it. Any other marker is stored already.
func (h *Handover) StorePreview(ctx context.Context, folder string) error {
	if !h.Receipt.Preview {
		return nil
	}
	h.search.marker.MoveTo(folder)
	h.nameMarker()
	return h.search.marker.Put(ctx, h.sweeper.archive.Store())
}

func (h *Handover) readMarker(ctx context.Context, a *archive.Archive) (*marker.Marker, error) {
	if h.search != nil {
		return h.search.marker, nil
	}
	return marker.Read(ctx, a.Store(), store.Object{Key: h.Marker, Size: h.MarkerBytes})
}

// Continue sweeps the data files and their versions by the marker's hashes. It
// returns the receipt of the whole erasure, which counts even with an error.
func Continue(ctx context.Context, a *archive.Archive, h *Handover) (Receipt, error) {
	s, err := newSweeper(a, h.Receipt.Preview)
	if err != nil {
		return h.Receipt, err
	}
	s.receipt = h.Receipt
	s.anyErased = h.Receipt.removedAny()
	err = a.KeepProgress(ctx, func() error {
		m, err := h.readMarker(ctx, a)
		if err != nil {
			return err
		}
		s.receipt.MentionsUncounted = m.SearchesWholeItem()
		search, err := s.newSelectorSearch(ctx, m, nil)
		if err != nil {
			return err
		}
		err = s.sweepFor(search, func() error {
			if err := s.loadErasures(ctx); err != nil {
				return err
			}
			return s.sweepData(ctx, search.days())
		})
		if err != nil {
			return err
		}
		return s.endRequest(ctx, search)
	})
	return s.finishReceipt(), err
}

func (r *Receipt) removedAny() bool {
	return r.Rows+r.QuarantineRecords+r.FailureRecords > 0 || r.Versions > 0
}

// End is for the process that called Begin, once Continue has succeeded. It looks
// again at the records that could not be tested, as tombstones may identify them now.
func (h *Handover) End(ctx context.Context, receipt Receipt) (Receipt, error) {
	s := h.sweeper
	if receipt.Preview || !receipt.removedAny() || !s.forgetUntested(h.search) {
		return receipt, nil
	}
	// The sweeper counts the records' rows that stay anew.
	s.receipt = receipt
	s.receipt.Untested -= h.Receipt.Untested
	s.receipt.Later -= h.Receipt.Later
	s.receipt.Mentions -= h.Receipt.Mentions
	h.search.progress.Finish()
	err := s.archive.KeepProgress(ctx, func() error { return s.sweepRequestedRecords(ctx, h.failures) })
	return s.finishReceipt(), err
}

// OwnsUnit reports whether a unit is one for RunUnit.
func OwnsUnit(unit archive.Unit) bool {
	return unit.Kind == kindScan || unit.Kind == kindReplace || isOfVersions(unit)
}

func isOfVersions(unit archive.Unit) bool {
	return unit.Kind == kindVersions || unit.Kind == kindGuardedVersions
}

// RunUnit runs one unit that Continue has planned in another process. For a unit
// of SweepData, the handover is nil.
func RunUnit(ctx context.Context, a *archive.Archive, h *Handover, unit archive.Unit) (archive.Result, error) {
	s, err := newSweeper(a, unit.DryRun)
	if err != nil {
		return archive.Result{}, err
	}
	s.erasures, err = a.PrepareUnit(ctx, unit)
	if err != nil {
		return archive.Result{}, err
	}
	s.search, err = s.searchOfUnit(ctx, h, unit)
	if err != nil {
		return archive.Result{}, err
	}
	if isOfVersions(unit) {
		return s.newVersionJob(format.OneDay(unit.Day)).Run(ctx, unit)
	}
	return s.newFileJob("").Run(ctx, unit)
}

func (s *sweeper) searchOfUnit(ctx context.Context, h *Handover, unit archive.Unit) (search, error) {
	if unit.Marker == "" {
		return s.newMarkerSearch(), nil
	}
	m, err := h.readMarker(ctx, s.archive)
	return &selectorSearch{sweeper: s, marker: m}, err
}
