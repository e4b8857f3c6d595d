package archive

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"ttlarchive/internal/archive/keyindex"
	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/archive/state"
	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
)

// This file makes a lookup by key cheap. The key index spares it the files that lack the
// key, and a note of the whole months spares it the ledger, which has a part for each month.

// LookUp asks the key index about some partition keys. Without keys, or without an index, it rules nothing out.
func (a *Archive) LookUp(ctx context.Context, keys [][]byte) keyindex.Answer {
	if keys == nil {
		return keyindex.Answer{}
	}
	view, _ := a.Index.Read(ctx) // what it could not read, it does not know
	return view.Lookup(ctx, keys)
}

// surveyFor is Survey for a reader of some partition keys, or of all if that is nil.
// For some keys it leaves out the files that hold none, and the ledger of the months that are whole.
func (a *Archive) surveyFor(ctx context.Context, days format.Days, keys [][]byte) (*Survey, error) {
	if keys == nil {
		return a.Survey(ctx, days)
	}
	var answer keyindex.Answer
	var s *Survey
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() error {
		answer = a.LookUp(groupCtx, keys)
		return nil
	})
	group.Go(func() (err error) {
		s, err = a.surveyGaps(groupCtx, days)
		return err
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	for i, day := range s.Days {
		s.Days[i].Files = Pick(day.Files, func(file File) bool { return !answer.RulesOut(file.Object) })
	}
	s.Days = slices.DeleteFunc(s.Days, func(day Day) bool { return day.Files == nil })
	return s, nil
}

// surveyGaps is Survey without the ledger of the months that are whole.
func (a *Archive) surveyGaps(ctx context.Context, days format.Days) (*Survey, error) {
	listing, parts, err := a.listWithDoubtfulParts(ctx, days)
	if err != nil {
		return nil, err
	}
	s := &Survey{Listing: listing}
	s.Ledger, err = a.Ledger().ReadParts(ctx, parts)
	if err != nil {
		return nil, err
	}
	s.Missing, err = a.confirmMissing(ctx, days, s.unlisted())
	return s, err
}

// wholeMonths holds, by the key of a part of the ledger, the digest with which it was last seen to miss no file.
func (a *Archive) wholeMonths() state.Table[string] {
	return state.NewTable[string](a.State, "whole months", "")
}

// monthDigests returns, for each part, a digest of all that says whether it misses a file.
func monthDigests(listing Listing, parts *ledger.Parts) map[string]string {
	merged := map[string][]string{}
	for _, day := range listing.Days {
		key := ledger.PartKey(day.Day)
		for _, file := range Pick(day.Files, isMerged) {
			merged[key] = append(merged[key], file.Key())
		}
	}
	digests := map[string]string{}
	for _, key := range parts.Keys {
		if stamp := parts.Stamp(key); stamp != "" {
			digests[key] = format.HashOf(fmt.Append(nil, stamp, merged[key]))
		}
	}
	return digests
}

func isMerged(file File) bool { return file.Generation > 0 }

// listWithDoubtfulParts lists some days, and finds the parts of the ledger that may show a file to be missing.
func (a *Archive) listWithDoubtfulParts(
	ctx context.Context, days format.Days,
) (listing Listing, parts *ledger.Parts, _ error) {
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		listing, err = a.List(groupCtx, days)
		return err
	})
	group.Go(func() (err error) {
		parts, err = a.Ledger().FindParts(groupCtx, days)
		return err
	})
	group.Go(func() error {
		_ = a.State.Load(groupCtx, state.NoDay) // without wholeMonths, every part is read
		return nil
	})
	if err := group.Wait(); err != nil {
		return Listing{}, nil, err
	}
	a.dropWhole(parts, listing)
	return listing, parts, nil
}

// dropWhole leaves out the parts that are known to miss no file of a listing.
func (a *Archive) dropWhole(parts *ledger.Parts, listing Listing) {
	digests := monthDigests(listing, parts)
	whole := a.wholeMonths()
	parts.Keys = slices.DeleteFunc(parts.Keys, func(key string) bool {
		digest, found := whole.Get(state.NoDay, key)
		return found && digest == digests[key]
	})
}

// noteWholeMonths brings wholeMonths up to date.
func (a *Archive) noteWholeMonths(ctx context.Context, listing Listing) error {
	if err := a.State.Load(ctx, state.NoDay); err != nil {
		return err
	}
	parts, err := a.Ledger().FindParts(ctx, format.Days{})
	if err != nil {
		return err
	}
	a.dropWhole(parts, listing)
	if len(parts.Keys) == 0 {
		return nil
	}
	s := &Survey{Listing: listing}
	s.Ledger, err = a.Ledger().ReadParts(ctx, parts)
	if err != nil {
		return err
	}
	after, err := a.Ledger().FindParts(ctx, format.Days{})
	if err != nil {
		return err
	}
	digests := monthDigests(listing, parts)
	for _, entry := range s.unlisted() {
		delete(digests, ledger.PartKey(FileOf(entry).Day))
	}
	for day, record := range s.Ledger.Days {
		if record.Lost {
			delete(digests, ledger.PartKey(day))
		}
	}
	for key, digest := range digests {
		if after.Stamp(key) == parts.Stamp(key) { // or else what was read may be newer than the stamp
			a.wholeMonths().Set(state.NoDay, key, digest)
		}
	}
	return a.SaveProgress(ctx)
}

// maxIndexPasses ends an update beside another process that goes on replacing files. That one updates the index too.
const maxIndexPasses = 10

// updateIndex takes the replaced files out of the key index, and those that this process has
// read whole into it. It returns the last listing, and the merged files that the index lacks.
func (a *Archive) updateIndex(ctx context.Context) (listing Listing, lacking []File, everChanged bool, _ error) {
	for range maxIndexPasses {
		view, err := a.Index.Read(ctx)
		if err != nil {
			return listing, nil, everChanged, err
		}
		listing, err = a.List(ctx, format.Days{})
		if err != nil {
			return listing, nil, everChanged, err
		}
		merged := Pick(listing.Files(), isMerged)
		objects := make([]store.Object, len(merged))
		for i, file := range merged {
			objects[i] = file.Object
		}
		changed, err := a.Index.Update(ctx, view, objects)
		everChanged = everChanged || changed
		if err != nil || !changed {
			return listing, Pick(merged, func(file File) bool { return !view.Knows(file.Object) }), everChanged, err
		}
	}
	return listing, nil, everChanged, nil
}

// PurgeIndex makes the key index forget the replaced files, in its noncurrent versions too. It reads no data file.
// If it is refused a write or a delete, it returns a *store.Problem. If that is only about
// versions, it returns those that are left too, the oldest first.
func (a *Archive) PurgeIndex(ctx context.Context) (left []store.Object, _ error) {
	_, _, _, err := a.updateIndex(ctx)
	if err == nil {
		left, err = a.Index.DestroyVersions(ctx)
	}
	if !isRefusal(err) {
		return nil, err
	}
	cause := fmt.Errorf("the key index may still hold fingerprints of erased keys: %w. Upgrade the stack, or allow "+
		"s3:PutObject, s3:DeleteObject and s3:DeleteObjectVersion on %s*, or wait for an Object Lock to end. "+
		"The maintainer or ttlarchive compact then finishes the erasure", err, keyindex.Prefix)
	return left, &store.Problem{URL: a.store.URL(keyindex.Prefix), Cause: cause}
}

// PruneIndex is PurgeIndex for a job that has erased nothing. A refusal then only makes lookups slower.
func (a *Archive) PruneIndex(ctx context.Context) error {
	_, err := a.PurgeIndex(ctx)
	return unlessRefusal(err)
}

func unlessRefusal(err error) error {
	if isRefusal(err) {
		return nil
	}
	return err
}

func isRefusal(err error) bool {
	_, isProblem := errors.AsType[*store.Problem](err)
	return isProblem || store.IsDenied(err) || errors.Is(err, store.ErrUnreadable) || errors.Is(err, fs.ErrPermission)
}

// BuildIndex is PruneIndex, and also reads those merged files of some days that
// the index lacks, as far as there is time before ctx ends.
func (a *Archive) BuildIndex(ctx context.Context, days format.Days) error {
	return unlessRefusal(a.buildIndex(ctx, days))
}

func (a *Archive) buildIndex(ctx context.Context, days format.Days) error {
	listing, lacking, changed, err := a.updateIndex(ctx)
	lacking = Pick(lacking, func(file File) bool { return days.Contain(file.Day) })
	if err == nil && lacking != nil {
		if err := a.readKeys(ctx, lacking); err != nil {
			return err
		}
		changed = true
		listing, _, _, err = a.updateIndex(ctx)
	}
	if err != nil || len(listing.Days) == 0 && !changed {
		return err
	}
	if err := a.noteWholeMonths(ctx, listing); err != nil || !changed {
		return err
	}
	_, err = a.Index.DestroyVersions(ctx)
	return err
}

// readingShare of the time that is left goes to reading keys, and the rest to storing them.
const readingShare = 0.7

// readKeys offers the index the keys of some files, the newest first. It passes over those that are damaged or gone.
func (a *Archive) readKeys(ctx context.Context, files []File) error {
	reading := ctx
	if deadline, bounded := ctx.Deadline(); bounded {
		var cancel context.CancelFunc
		reading, cancel = context.WithTimeout(ctx, time.Duration(readingShare*float64(time.Until(deadline))))
		defer cancel()
	}
	slices.Reverse(files)
	_, err := EachFile(reading, files, func(reading context.Context, file File) error {
		keys := a.Index.NewKeys()
		// The hash shows that these are the keys of that name, and not of something that a repair will replace.
		options := &ReadOptions{Thorough: true, needsItems: never}
		err := a.eachStoredRow(reading, file, options, func(row *format.Row) { keys.Add(row.PK) })
		if err == nil {
			a.Index.Offer(ctx, file.Object, keys)
		}
		return err
	})
	if reading.Err() != nil || errors.Is(err, store.ErrNotFound) {
		return ctx.Err()
	}
	return err
}
