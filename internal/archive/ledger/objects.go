package ledger

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
)

// A keeper looks after one side object: the register, or an object of one day. It
// is made from records that were read before the object. Content is nil if the object
// is missing, and a result is nil if there is nothing to write.
type keeper interface {
	// isWhole reports whether the object is sound, and holds all that the records say it must.
	isWhole(content []byte) (bool, error)
	// gather takes in a copy. It may return errDamaged.
	gather(content []byte) error
	// mend unites the object with the copies.
	mend(content []byte) ([]byte, error)
	// accept gives up what the object lacks.
	accept(content []byte) ([]byte, error)
}

// dayObjects lists the kinds of side object that a day can have, as <prefix>YYYY-MM-DD.json.
var dayObjects = []struct {
	prefix   string
	required func(*Day) bool
	keeper   func(*Day) keeper
}{{
	prefix:   removedPrefix,
	required: func(d *Day) bool { return len(d.Removed) > 0 },
	keeper:   func(d *Day) keeper { return &removedKeeper{record: d} },
}, {
	prefix:   importedPrefix,
	required: func(d *Day) bool { return d.HasSuperseded },
	keeper:   func(d *Day) keeper { return &importedKeeper{record: d} },
}}

func dayKey(prefix string, day format.Day) string { return prefix + day.String() + ".json" }

func parseDayKey(prefix, key string) (format.Day, bool) {
	day, err := format.ParseDay(strings.TrimSuffix(strings.TrimPrefix(key, prefix), ".json"))
	return day, err == nil && key == dayKey(prefix, day)
}

// keeperOf returns nil for a key that is not that of a side object.
func keeperOf(key string, snapshot *Snapshot) keeper {
	if key == registerKey {
		return newRegisterKeeper(snapshot)
	}
	for _, kind := range dayObjects {
		if day, ok := parseDayKey(kind.prefix, key); ok {
			return kind.keeper(snapshot.Day(day))
		}
	}
	return nil
}

// CheckObjects returns the keys of the register and of the objects of a snapshot's days that are
// damaged, or lack what the snapshot says they must hold, and of stray objects among them.
func (l *Ledger) CheckObjects(ctx context.Context, snapshot *Snapshot) ([]string, error) {
	objects, err := l.findObjects(ctx, snapshot)
	if err != nil {
		return nil, err
	}
	var keys []string
	var mu sync.Mutex
	err = store.Each(ctx, objects, checkBudget, func(ctx context.Context, i int) error {
		whole, err := l.isWhole(ctx, objects[i].Key, snapshot)
		mu.Lock()
		defer mu.Unlock()
		if !whole {
			keys = append(keys, objects[i].Key)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	slices.Sort(keys)
	return keys, nil
}

// checkBudget is the bytes of side objects that CheckObjects reads at a time.
const checkBudget = 16 << 20

// findObjects returns the side objects that there are or must be. One that is not listed has no size.
func (l *Ledger) findObjects(ctx context.Context, snapshot *Snapshot) ([]store.Object, error) {
	found := map[string]store.Object{registerKey: {Key: registerKey}}
	for _, kind := range dayObjects {
		for day, record := range snapshot.Days {
			if kind.required(record) {
				key := dayKey(kind.prefix, day)
				found[key] = store.Object{Key: key}
			}
		}
		for object, err := range l.store.List(ctx, kind.prefix) {
			if err != nil {
				return nil, err
			}
			day, ours := parseDayKey(kind.prefix, object.Key)
			if !store.IsScaffolding(object) && (!ours || snapshot.covered.Contain(day)) {
				found[object.Key] = object
			}
		}
	}
	return slices.Collect(maps.Values(found)), nil
}

func (l *Ledger) isWhole(ctx context.Context, key string, snapshot *Snapshot) (bool, error) {
	k := keeperOf(key, snapshot)
	if k == nil {
		return slices.Contains(snapshot.strays, key), nil
	}
	content, err := get(ctx, l.store, key)
	if err != nil {
		return false, err
	}
	whole, err := k.isWhole(content)
	return whole, l.readError(key, err)
}

// RecoverObjects unites side objects with their copies, in stores of current
// objects or of versions. It returns the keys of those that are whole afterwards.
func (l *Ledger) RecoverObjects(ctx context.Context, keys []string, sources []store.Store) ([]string, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	snapshot, err := l.Read(ctx, format.Days{})
	if err != nil {
		return nil, err
	}
	var mended []string
	for _, key := range keys {
		k := keeperOf(key, snapshot)
		if k == nil {
			continue
		}
		if _, err := l.mendObject(ctx, key, k, sources); err != nil {
			return nil, err
		}
		whole, err := l.isWhole(ctx, key, snapshot)
		if err != nil {
			return nil, err
		}
		if whole {
			mended = append(mended, key)
		}
	}
	return mended, nil
}

func (l *Ledger) mendObject(ctx context.Context, key string, k keeper, sources []store.Store) (changed bool, _ error) {
	if err := eachCopy(ctx, sources, key, k.gather); err != nil {
		return false, err
	}
	err := l.updateObject(ctx, key, func(content []byte) ([]byte, error) {
		mended, err := k.mend(content)
		changed = changed || mended != nil
		return mended, err
	})
	if day, isRemoved := parseDayKey(removedPrefix, key); isRemoved && changed && err == nil {
		err = l.recount(ctx, day)
	}
	return changed, err
}

// AcceptLostObjects gives up what side objects lack, so that CheckObjects no longer names them.
// A stray object is left as it is.
func (l *Ledger) AcceptLostObjects(ctx context.Context, keys []string) error {
	if len(keys) == 0 {
		return nil
	}
	snapshot, err := l.Read(ctx, format.Days{})
	if err != nil {
		return err
	}
	for _, key := range keys {
		if k := keeperOf(key, snapshot); k != nil {
			err = l.updateObject(ctx, key, k.accept)
		} else {
			err = l.updateRoot(ctx, func(r *root) { r.Strays = append(r.Strays, key) })
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// updateObject is store.Update, with the object's name in an error of change.
func (l *Ledger) updateObject(ctx context.Context, key string, change func([]byte) ([]byte, error)) error {
	// Most are new. After a false 404 the swap fails, and the object is read again.
	return store.Update(ctx, l.unconfirmed, key, func(content []byte) ([]byte, error) {
		changed, err := change(content)
		return changed, l.readError(key, err)
	})
}

// eachCopy calls use for each copy of an object, one at a time. It passes over
// those that cannot be read, and those that use finds damaged.
func eachCopy(ctx context.Context, sources []store.Store, key string, use func([]byte) error) error {
	var mu sync.Mutex
	for _, source := range sources {
		objects, err := store.Collect(source.List(ctx, key))
		if err != nil {
			return err
		}
		objects = slices.DeleteFunc(objects, func(object store.Object) bool {
			original, _ := store.SplitVersionKey(object.Key)
			return original != key
		})
		err = store.ReadEach(ctx, source, objects, func(ctx context.Context, content store.Content) error {
			mu.Lock()
			defer mu.Unlock()
			err := content.Err
			if errors.Is(err, store.ErrTooLarge) {
				content.Bytes, _, err = source.Get(ctx, content.Key)
			}
			if err == nil {
				err = use(content.Bytes)
			}
			if err == nil || errors.Is(err, errDamaged) || errors.Is(err, store.ErrUnreadable) {
				return nil
			}
			return fmt.Errorf("read %s: %w", source.URL(content.Key), err)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
