package erase

import (
	"bytes"
	"context"
	"errors"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/keyindex"
	"ttlarchive/internal/format"
	"ttlarchive/internal/sink"
	"ttlarchive/internal/store"
)

// A remover makes the changes that a sweep has decided on.
type remover interface {
	isReal() bool
	readMarkers(context.Context) (*archive.Erasures, error)
	replaceFiles(context.Context, archive.Replacement) (archive.Result, error)
	// destroyVersion first keeps the version's other rows, unless they are absorbed: stored elsewhere.
	destroyVersion(ctx context.Context, version archive.File, erasures *archive.Erasures, absorbed bool) error
	// replaceRecords stores the rest of an object, if there is one, and then deletes the object.
	replaceRecords(ctx context.Context, in store.Store, object *testedObject) error
	// removePartialFiles removes what killed writers have left, which may hold erased rows.
	removePartialFiles(context.Context) error
}

type eraser struct{ archive *archive.Archive }

func (eraser) isReal() bool { return true }

func (e eraser) readMarkers(ctx context.Context) (*archive.Erasures, error) {
	return e.archive.TrackErasures(ctx)
}

func (e eraser) replaceFiles(ctx context.Context, request archive.Replacement) (archive.Result, error) {
	return e.archive.Replace(ctx, request)
}

func (e eraser) destroyVersion(
	ctx context.Context, version archive.File, erasures *archive.Erasures, absorbed bool,
) error {
	if absorbed {
		return e.archive.DestroyAbsorbed(ctx, version)
	}
	return e.archive.DestroyVersion(ctx, version, erasures)
}

func (e eraser) replaceRecords(ctx context.Context, in store.Store, object *testedObject) (err error) {
	versions, isVersion := in.(store.Versions)
	switch rest := object.rest; {
	case rest != nil && isVersion: // its other records stay, as a version
		_, err = versions.Keep(ctx, rest.key, bytes.NewReader(rest.content), object.Object)
	case rest != nil:
		err = in.Create(ctx, rest.key, bytes.NewReader(rest.content))
	}
	if err != nil {
		return err
	}
	for day, entries := range object.tester.moved {
		if err := sink.PutQuarantine(ctx, e.archive.Store(), day, entries); err != nil {
			return err
		}
	}
	dropped := archive.Dropped{Tombstones: &object.tombstones, Removals: &object.tester.removals}
	return e.archive.DeleteRecords(ctx, in, object.Key, dropped)
}

func (e eraser) removePartialFiles(ctx context.Context) error {
	return errors.Join(
		store.RemoveUnfinished(ctx, e.archive.Store(), format.DataPrefix),
		store.RemoveUnfinished(ctx, e.archive.Store(), format.QuarantinePrefix),
		store.RemoveUnfinished(ctx, e.archive.Store(), keyindex.Prefix),
	)
}

// pretender is the remover of a preview.
type pretender struct{ archive *archive.Archive }

func (pretender) isReal() bool { return false }

func (p pretender) readMarkers(ctx context.Context) (*archive.Erasures, error) {
	return p.archive.Erasures(ctx)
}

func (pretender) replaceFiles(_ context.Context, request archive.Replacement) (archive.Result, error) {
	step := archive.PlannedStep(request.Reason, request.Inputs)
	return archive.Result{Change: archive.Change{Removed: request.Inputs}, Step: step}, nil
}

func (pretender) destroyVersion(context.Context, archive.File, *archive.Erasures, bool) error {
	return nil
}

func (pretender) replaceRecords(context.Context, store.Store, *testedObject) error { return nil }

func (pretender) removePartialFiles(context.Context) error { return nil }
