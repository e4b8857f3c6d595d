package iceberg

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/google/uuid"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/archive/state"
	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
)

// Sync implements archive.Table.
func (t *Table) Sync(ctx context.Context, options archive.SyncOptions) (exists bool, _ error) {
	h, err := t.readHead(ctx)
	if err != nil && !errors.Is(err, errDamagedHead) {
		return false, err
	}
	damaged := err != nil
	if h != nil && (h.Removing || !t.archive.WantsTable()) {
		h, err = t.removeIfOff(ctx, h)
		if err != nil || h == nil && !t.archive.WantsTable() {
			return false, err
		}
	}
	listed, err := t.listOwn(ctx)
	if h == nil && !t.archive.WantsTable() && (store.IsDenied(err) || err == nil && listed == nil) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	isNew := h == nil
	if isNew {
		// A table that has lost its head has readers, and cannot wait for files of format 2.
		existed := damaged || listed != nil || options.Rebuild
		created, err := t.create(ctx, listed, existed)
		if t.isNotOurs(err) {
			return false, nil
		}
		if !created {
			return false, err
		}
	}
	rebuild := options.Rebuild || h != nil && lacksAny(h, listed)
	c := change{allParts: options.AllDays, rebuild: rebuild, withSchema: true}
	for _, day := range options.Days {
		c.parts = append(c.parts, ledger.PartKey(day))
	}
	h, err = t.publish(ctx, c)
	if err != nil || h == nil {
		return false, err
	}
	t.witness().Set(state.NoDay, "", true)
	if err := t.archive.State.Save(ctx); err != nil && !errors.Is(err, store.ErrUnreadable) {
		return true, err
	}
	return true, t.tidy(ctx, h, listed)
}

// listOwn returns the keys of the metadata that this package has written, in order.
func (t *Table) listOwn(ctx context.Context) (keys []string, _ error) {
	for object, err := range t.store.List(ctx, metadataPrefix) {
		if err != nil {
			return nil, err
		}
		if _, _, ours := parseKey(object.Key); ours {
			keys = append(keys, object.Key)
		}
	}
	return keys, nil
}

func lacksAny(h *head, listed []string) bool {
	return slices.ContainsFunc(h.currentKeys(), func(key string) bool {
		_, found := slices.BinarySearch(listed, key)
		return !found
	})
}

// create stores a head without a snapshot, unless the table would lack rows. From
// then on every writer publishes, and only then is the ledger read for the first snapshot.
//
// If the setting is off, the head only serves to remove the leftovers.
func (t *Table) create(ctx context.Context, leftovers []string, existed bool) (created bool, _ error) {
	if !existed {
		if ready, err := t.allFilesFit(ctx); !ready {
			return false, err
		}
	}
	s, err := archive.LoadSettings(ctx, t.store)
	if err != nil || !s.Iceberg && leftovers == nil {
		return false, err
	}
	h := &head{Format: format.Version, UUID: uuid.NewString(), Removing: !s.Iceberg}
	for _, key := range leftovers { // so that tidy takes them for old
		sequence, _, _ := parseKey(key)
		h.Sequence = max(h.Sequence, sequence)
	}
	h.Schema, err = t.storedSchema(ctx, schema{})
	if err != nil {
		return false, err
	}
	err = store.Update(ctx, t.store, headKey, func(content []byte) ([]byte, error) {
		other, err := t.decodeHead(content)
		if other != nil || err != nil && !errors.Is(err, errDamagedHead) {
			return nil, err
		}
		return h.encode()
	})
	return err == nil, err
}

// allFilesFit reports whether the ledger lists every merged file, and each has format 2.
func (t *Table) allFilesFit(ctx context.Context) (bool, error) {
	survey, err := t.archive.Survey(ctx, format.Days{})
	if err != nil {
		return false, err
	}
	return !slices.ContainsFunc(survey.Files(), func(file archive.File) bool {
		record := survey.Ledger.Day(file.Day)
		entry, _ := record.File(file.Name())
		return file.Generation > 0 && isUnfit(entry) && !record.NameUsed(file.Name())
	}), nil
}

// tidy deletes the listed metadata that nothing names. An object with a sequence
// number above the head's may belong to a snapshot that is being written.
func (t *Table) tidy(ctx context.Context, h *head, listed []string) error {
	kept := h.currentKeys()
	for _, r := range h.inGrace(time.Now()) {
		kept = append(kept, r.Keys...)
	}
	unused := slices.DeleteFunc(slices.Clone(listed), func(key string) bool {
		sequence, _, _ := parseKey(key)
		return sequence > h.Sequence || slices.Contains(kept, key)
	})
	if len(unused) == 0 {
		return nil
	}
	return t.store.Delete(ctx, unused...)
}

// removeIfOff returns the head if the table stays. It goes by archive.json as it is
// now, since this process may have opened the archive before the setting was turned on.
func (t *Table) removeIfOff(ctx context.Context, h *head) (*head, error) {
	err := store.Update(ctx, t.store, headKey, func(content []byte) (_ []byte, err error) {
		h, err = t.decodeHead(content)
		if h == nil || h.Removing {
			return nil, err
		}
		s, err := archive.LoadSettings(ctx, t.store)
		if err != nil || s.Iceberg {
			return nil, err
		}
		h.Removing = true
		return h.encode()
	})
	if err != nil || h == nil || !h.Removing {
		return h, err
	}
	return nil, t.remove(ctx)
}

// remove deletes the head last, so that the next run finishes what this one leaves.
func (t *Table) remove(ctx context.Context) error {
	if t.catalog != nil {
		if err := t.catalog.Drop(ctx); err != nil {
			return err
		}
	}
	keys, err := t.listOwn(ctx)
	if err != nil {
		return err
	}
	t.witness().Delete(state.NoDay, "")
	if err := t.archive.State.Save(ctx); err != nil && !errors.Is(err, store.ErrUnreadable) {
		return err
	}
	for _, due := range [][]string{keys, {headKey}} {
		// Another process may have finished the removal, and made a new table since.
		h, err := t.readHead(ctx)
		if h == nil || !h.Removing {
			return err
		}
		if err := t.store.Delete(ctx, due...); err != nil {
			return err
		}
	}
	return nil
}
