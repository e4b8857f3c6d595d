package verify

import (
	"context"
	"errors"
	"slices"

	"ttlarchive/internal/archive/marker"
	"ttlarchive/internal/archive/state"
	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
)

func (v *inspection) verifyQuarantine(ctx context.Context) error {
	objects, err := v.listDue(ctx, format.QuarantinePrefix)
	if err != nil {
		return err
	}
	stored := v.archive.Store()
	return store.ReadEach(ctx, stored, objects, func(_ context.Context, content store.Content) error {
		if problem := store.Unreadable(stored.URL(content.Key), content.Err); problem != nil {
			v.fail(content.Key, problem.Cause)
			return nil
		}
		if content.Err != nil {
			return content.Err
		}
		_, _, cause := format.ReadQuarantine(content.Key, content.Bytes)
		v.conclude(content.Object, cause)
		return nil
	})
}

// verifyMarkers checks the erasure markers and the tombstones.
func (v *inspection) verifyMarkers(ctx context.Context) error {
	for _, prefix := range []string{format.ErasurePrefix, format.TombstonePrefix} {
		objects, err := v.listDue(ctx, prefix)
		if err != nil {
			return err
		}
		err = marker.ReadEach(ctx, v.archive.Store(), objects, func(i int, _ *marker.Marker, err error) error {
			if problem, damaged := errors.AsType[*store.Problem](err); damaged {
				v.conclude(objects[i], problem.Cause)
				return nil
			}
			if err == nil {
				v.conclude(objects[i], nil)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (v *inspection) conclude(object store.Object, cause error) {
	if cause == nil {
		v.pass(object, finding{})
		return
	}
	v.fail(object.Key, cause)
	v.mu.Lock()
	defer v.mu.Unlock()
	if _, newer := errors.AsType[*format.NewerError](cause); !newer && !errors.Is(cause, store.ErrUnreadable) {
		v.report.damagedObjects = append(v.report.damagedObjects, object.Key)
	}
}

// listDue returns the objects that have yet to be read, and counts the others.
func (v *inspection) listDue(ctx context.Context, prefix string) ([]store.Object, error) {
	objects, err := v.listWithProgress(ctx, v.archive.Store(), prefix)
	return slices.DeleteFunc(objects, func(object store.Object) bool {
		_, passed := v.recall(object)
		if passed {
			v.report.Resumed++
		}
		return passed
	}), err
}

func (v *verifier) listWithProgress(ctx context.Context, in store.Store, prefix string) ([]store.Object, error) {
	objects, err := store.Collect(in.List(ctx, prefix))
	if err != nil {
		return nil, err
	}
	days := make([]format.Day, len(objects))
	for i, object := range objects {
		days[i] = state.DayOf(object.Key)
	}
	return objects, v.archive.State.Load(ctx, days...)
}
