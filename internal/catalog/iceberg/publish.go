package iceberg

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/catalog"
	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
)

// partsAtOnce bounds the memory for a large ledger.
const partsAtOnce = 8

// Publish implements archive.Table. One goroutine at a time publishes, for all
// who wait, so that a job over many days makes few snapshots.
func (t *Table) Publish(ctx context.Context, day format.Day) error {
	if !t.archive.WantsTable() { // there is most likely no table, and then no need to wait
		h, err := t.readHead(ctx)
		if h == nil {
			return err
		}
	}
	return t.publisher.Commit(ctx, ledger.PartKey(day))
}

// publishParts also mends a table whose head is lost, since the catalog still names its snapshot.
func (t *Table) publishParts(ctx context.Context, parts []string) error {
	h, err := t.publish(ctx, change{parts: parts})
	if h != nil || err != nil && !errors.Is(err, errDamagedHead) {
		return err
	}
	if err == nil {
		if leftovers, err := t.listOwn(ctx); leftovers == nil {
			return err
		}
	}
	_, err = t.Sync(ctx, archive.SyncOptions{AllDays: true})
	return err
}

// change says what a snapshot is to take in.
type change struct {
	parts    []string // the keys of parts of the ledger
	allParts bool
	// rebuild writes every manifest anew.
	rebuild bool
	// withSchema takes the columns from archive.json.
	withSchema bool
}

// publish returns the head once both it and the catalog have the change. It is nil
// if there is no table.
//
// The ledger is read after the head, and a part's new revision always changes the
// head. So nobody who has read the ledger before a file was retired can still
// publish once that file may be deleted: their swap fails.
func (t *Table) publish(ctx context.Context, c change) (h *head, _ error) {
	err := store.Update(ctx, t.store, headKey, func(content []byte) (_ []byte, err error) {
		h, err = t.decodeHead(content)
		if err != nil || h == nil || h.Removing {
			return nil, err
		}
		next, err := t.nextHead(ctx, h, c)
		if err != nil || next == h {
			return nil, err
		}
		h = next
		return h.encode()
	})
	switch {
	case err != nil || h == nil:
		return nil, err
	case h.Removing:
		return nil, t.remove(ctx)
	}
	overtaken, err := t.pointCatalog(ctx, h)
	switch {
	case err != nil:
		return nil, err
	case overtaken:
		return t.publish(ctx, c)
	}
	return h, t.noteRegistered(ctx, h)
}

// nextHead stores the objects of the next snapshot, if one is due. It returns h itself if nothing has changed.
func (t *Table) nextHead(ctx context.Context, h *head, c change) (*head, error) {
	root, err := t.root()
	if err != nil {
		return nil, err
	}
	s := &snapshot{head: *h, table: t, id: 1 + rand.Int64N(1<<62), taken: time.Now()}
	s.Sequence++
	s.Root = root
	s.Parts = map[string]part{}
	rebuild := c.rebuild || h.Metadata == "" || h.Root != root
	if !rebuild {
		maps.Copy(s.Parts, h.Parts)
	}
	if c.withSchema {
		s.Schema, err = t.storedSchema(ctx, h.Schema)
		if err != nil {
			return nil, err
		}
	}
	keys := slices.Clone(c.parts)
	if rebuild || c.allParts {
		keys, err = t.archive.Ledger().PartKeys(ctx)
		if err != nil {
			return nil, err
		}
		keys = slices.AppendSeq(keys, maps.Keys(s.Parts))
	}
	slices.Sort(keys)
	filesChanged, err := s.takeParts(ctx, slices.Compact(keys))
	switch {
	case err != nil:
		return nil, err
	case rebuild || filesChanged || s.Schema.ID != h.Schema.ID:
		return &s.head, s.finish(ctx, h)
	case maps.Equal(s.Parts, h.Parts):
		return h, nil
	}
	s.Sequence = h.Sequence // only a revision is new
	return &s.head, nil
}

// snapshot is the next head, while its objects are written.
type snapshot struct {
	head
	table *Table
	id    int64
	taken time.Time
}

// takeParts reads parts of the ledger, and stores a manifest for each whose files have changed.
func (s *snapshot) takeParts(ctx context.Context, keys []string) (filesChanged bool, _ error) {
	before := maps.Clone(s.Parts)
	var mu sync.Mutex
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(partsAtOnce)
	for _, key := range keys {
		group.Go(func() error {
			next, err := s.takePart(ctx, key, before[key])
			mu.Lock()
			defer mu.Unlock()
			s.Parts[key] = next
			filesChanged = filesChanged || next.Manifest != before[key].Manifest
			return err
		})
	}
	err := group.Wait()
	return filesChanged, err
}

func (s *snapshot) takePart(ctx context.Context, key string, published part) (part, error) {
	stored, err := s.table.archive.Ledger().ReadPart(ctx, key)
	if err != nil {
		return part{}, err
	}
	files := slices.DeleteFunc(stored.Files, isUnfit)
	var names []byte
	for _, file := range files {
		names = append(names, file.Name...)
	}
	next := part{Revision: stored.Revision, Digest: format.HashOf(names)}
	switch {
	case next.Digest == published.Digest:
		next.Manifest = published.Manifest
	case len(files) > 0:
		next.Manifest, err = s.putManifest(ctx, files)
	}
	return next, err
}

// isUnfit reports whether a file must stay out of the table. Given the milliseconds
// of format 1, Iceberg's Java reader finds no row for a time, and no error either.
func isUnfit(file ledger.File) bool { return file.Format < format.Version }

// finish stores the manifest list and the metadata file, and notes what they replace.
func (s *snapshot) finish(ctx context.Context, previous *head) (err error) {
	s.ManifestList, err = s.putManifestList(ctx)
	if err != nil {
		return err
	}
	s.Metadata, err = s.putMetadata(ctx)
	if err != nil {
		return err
	}
	current := s.currentKeys()
	unused := slices.DeleteFunc(previous.currentKeys(), func(key string) bool { return slices.Contains(current, key) })
	s.Replaced = append(slices.Clone(previous.Replaced), replaced{At: s.taken.UTC(), Keys: unused})
	s.Replaced = s.inGrace(s.taken)
	return nil
}

// pointCatalog makes the catalog name the head's metadata file, or a later one. It
// cannot if it is overtaken: the table is being removed, or made anew.
func (t *Table) pointCatalog(ctx context.Context, h *head) (overtaken bool, _ error) {
	if t.catalog == nil {
		return false, nil
	}
	created := false
	err := t.catalog.Point(ctx, func(location string) (*catalog.IcebergEntry, error) {
		overtaken = false
		created = false
		if location == h.Root+h.Metadata {
			return nil, nil
		}
		// Reading the head after the entry keeps the entry from ever going back.
		latest, err := t.readHead(ctx)
		overtaken = latest == nil || latest.Removing || latest.Metadata == ""
		if overtaken || location == latest.Root+latest.Metadata {
			return nil, err
		}
		created = location == ""
		return &catalog.IcebergEntry{MetadataLocation: latest.Root + latest.Metadata, Typed: latest.Schema.Typed}, nil
	})
	if err != nil || !created {
		return overtaken, err
	}
	// No version guards the creation of an entry against a removal that found none.
	latest, err := t.readHead(ctx)
	if err != nil || latest != nil && !latest.Removing {
		return false, err
	}
	return true, t.catalog.Drop(ctx)
}

// noteRegistered lets Check tell an entry that is gone from one that is yet to be made.
func (t *Table) noteRegistered(ctx context.Context, h *head) error {
	if t.catalog == nil || h.Registered {
		return nil
	}
	return store.Update(ctx, t.store, headKey, func(content []byte) ([]byte, error) {
		latest, err := t.decodeHead(content)
		if latest == nil || latest.UUID != h.UUID || latest.Registered {
			return nil, err
		}
		latest.Registered = true
		return latest.encode()
	})
}
