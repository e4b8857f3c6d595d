package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/format"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
)

const settingsAdvice = "ttlarchive verify --repair brings it back from the bucket's versions or from a copy. " +
	"If there is none, deploy the stack with any changed setting, or without a stack run verify --accept-loss " +
	"and give the settings again"

// ErrSettingsDamaged is in the error of Open if archive.json does not parse.
var ErrSettingsDamaged = errors.New("it is damaged")

// SettingsLost returns the problem of an archive that has had an archive.json and has no sound one,
// or else nil. Such an archive can be read. Every write fails, since the default settings would
// store what its owner has left out.
func (a *Archive) SettingsLost() *store.Problem {
	if locked, lost := a.store.(writeLocked); lost {
		return locked.problem
	}
	return nil
}

// MustHaveSettings returns SettingsLost as an error.
func (a *Archive) MustHaveSettings() error {
	if problem := a.SettingsLost(); problem != nil {
		return fmt.Errorf("nothing may be written without the settings: %v", problem.Error())
	}
	return nil
}

func (a *Archive) lockWrites(state error) {
	cause := fmt.Errorf("%w: %s", state, settingsAdvice)
	a.store = writeLocked{Store: a.store, problem: &store.Problem{URL: a.store.URL(format.ManifestKey), Cause: cause}}
}

// OpenDamaged opens, for a repair, an archive whose archive.json does not parse.
func OpenDamaged(ctx context.Context, s store.Store, options ...Option) (*Archive, error) {
	a, err := open(ctx, s, NewManifest())
	if err != nil {
		return nil, err
	}
	a.store = s
	a.lockWrites(fmt.Errorf("%w or damaged", ErrMissing))
	return a, a.apply(ctx, options)
}

// Unlocked is the archive's store, which a repair may write to even while the settings are lost.
func (a *Archive) Unlocked() store.Store {
	if locked, lost := a.store.(writeLocked); lost {
		return locked.Store
	}
	return a.store
}

// hadSettings reports whether a store without archive.json has had one. The archiver
// alone makes an archive without it, but no ledger, erasure or merged file of format 2.
func hadSettings(ctx context.Context, s store.Store, hasLedger bool) (bool, error) {
	versions, err := store.Collect(s.Noncurrent().List(ctx, format.ManifestKey))
	if len(versions) > 0 || err != nil && !store.IsDenied(err) {
		return true, err
	}
	for file, err := range walk(ctx, s, format.Days{}, nil) {
		if hasLedger || err != nil {
			return true, err
		}
		if file.Generation > 0 {
			content, err := format.Open(store.NewReader(ctx, s, file.Object), file.Size)
			return err == nil && content.Version() > format.FirstVersion, nil
		}
	}
	if !hasLedger {
		return false, nil
	}
	parts, err := ledger.Open(s).PartKeys(ctx) // a root alone is what a first write leaves if it is cut short
	return len(parts) > 0, err
}

// writeLocked is the store of an archive whose settings are lost.
type writeLocked struct {
	store.Store
	problem *store.Problem
}

func (w writeLocked) refuse() error { return (&Archive{store: w}).MustHaveSettings() }

func (w writeLocked) Create(context.Context, string, store.Body) error { return w.refuse() }

func (w writeLocked) Swap(context.Context, string, []byte, store.Version) error { return w.refuse() }

func (w writeLocked) Delete(context.Context, ...string) error { return w.refuse() }

// NewestSettings returns the newest sound archive.json in stores of current objects or
// of versions, and its URL. The content is nil if there is none.
func NewestSettings(ctx context.Context, sources ...store.Store) (content []byte, from string, _ error) {
	var newest *Manifest
	var newestObject store.Object
	for _, source := range sources {
		objects, err := store.Collect(source.List(ctx, format.ManifestKey))
		if err != nil {
			return nil, "", err
		}
		for _, object := range objects {
			if key, _ := store.SplitVersionKey(object.Key); key != format.ManifestKey { // such as archive.json.bak
				continue
			}
			candidate, _, err := source.Get(ctx, object.Key)
			if err != nil && !errors.Is(err, store.ErrNotFound) {
				return nil, "", err
			}
			m, err := decodeManifest(source, candidate)
			if err != nil {
				continue
			}
			byAge := compareAges(object, newestObject)
			if newest == nil || cmp.Or(byAge, cmp.Compare(m.Revision, newest.Revision)) > 0 {
				newest, newestObject = m, object
				content, from = candidate, source.URL(object.Key)
			}
		}
	}
	return content, from, nil
}

// compareAges is positive if a was stored after b. That counts for more than a revision: earlier
// releases wrote none, and the count starts lower again once an older archive.json is put back.
func compareAges(a, b store.Object) int {
	return cmp.Or(a.Stored.Compare(b.Stored), cmp.Compare(b.Overtaken, a.Overtaken))
}

// StartSettingsAnew gives up the lost settings. It stores the defaults, with the keys and columns that a file names.
func (a *Archive) StartSettingsAnew(ctx context.Context) error {
	s := a.Unlocked()
	m, err := firstManifest(ctx, s)
	if err != nil {
		return err
	}
	m.Format = max(m.Format, format.Version)
	text := settings.Text{}
	layout, err := storedLayout(ctx, s)
	if layout != nil {
		text = settings.Text{
			PartitionKey: layout.Keys.Partition.Name, SortKey: layout.Keys.Sort.Name, Columns: layout.Columns.Spec(),
		}
	}
	parsed, parseErr := settings.Parse(text)
	days, daysErr := EarliestDays(ctx, s)
	if err := cmp.Or(err, parseErr, daysErr); err != nil {
		return err
	}
	m.Cover(days...)
	if err := cmp.Or(m.Apply(ctx, s, parsed), ledger.Create(ctx, s)); err != nil {
		return err
	}
	return store.Update(ctx, s, format.ManifestKey, func([]byte) ([]byte, error) { return m.encode() })
}
