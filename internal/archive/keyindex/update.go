package keyindex

import (
	"bytes"
	"cmp"
	"context"
	"slices"

	"ttlarchive/internal/store"
)

const (
	// batchKeys bounds the keys of new files that wait in memory, in 4 bytes each.
	batchKeys = 8 << 20
	// A segment joins smaller ones if it has at most growth times their entries, or is small
	// itself. So there are few segments, and a large one is seldom written again.
	growth       = 4
	smallEntries = 32 << 10
	// maxEntries make about 80 MB. Joining takes twice that much memory.
	maxEntries = 32 << 20
)

// Offer keeps a file's keys for the next Update, or stores them once many are waiting.
// They must be all of its keys, and the file must have matched the hash in its name.
func (x *Index) Offer(ctx context.Context, file store.Object, keys *Keys) {
	x.mu.Lock()
	x.offered[IDOf(file)] = keys.fingerprints
	x.offeredKeys += len(keys.fingerprints)
	isFull := x.offeredKeys >= batchKeys
	x.mu.Unlock()
	if !isFull {
		return
	}
	var pieces []piece
	for id, fingerprints := range x.takeOffered() {
		pieces = append(pieces, newPiece(id, fingerprints))
	}
	_ = x.replace(ctx, pieces) // or else Update finds that these files are lacking
}

func (x *Index) takeOffered() map[FileID][]uint32 {
	x.mu.Lock()
	defer x.mu.Unlock()
	offered := x.offered
	x.offered = map[FileID][]uint32{}
	x.offeredKeys = 0
	return offered
}

// Update makes the index speak of these files alone, and takes in the keys that were offered for them.
// It reports whether it has changed anything.
//
// The files must have been listed after the view was read, or another process's work is undone.
// One of them may be replaced meanwhile, so after a change the caller lists and updates again.
func (x *Index) Update(ctx context.Context, view *View, files []store.Object) (changed bool, _ error) {
	unclaimed := make(map[FileID]bool, len(files))
	for _, file := range files {
		unclaimed[IDOf(file)] = true
	}
	var pieces []piece
	for _, s := range view.segments {
		pieces = append(pieces, claim(s, unclaimed))
	}
	offered := x.takeOffered()
	for _, file := range files {
		id := IDOf(file)
		if fingerprints, isOffered := offered[id]; isOffered && unclaimed[id] {
			pieces = append(pieces, newPiece(id, fingerprints))
		}
	}
	if len(view.useless) > 0 {
		changed = true
		if err := x.store.Delete(ctx, view.useless...); err != nil {
			return false, err
		}
	}
	for _, group := range groupsOf(pieces) {
		if len(group) == 1 && group[0].isStored() {
			continue
		}
		changed = true
		if err := x.replace(ctx, group); err != nil {
			return false, err
		}
	}
	return changed, nil
}

// A piece is what stays of a segment, or else one new file.
type piece struct {
	files        []FileID
	entries      int // an estimate
	segment      *segment
	fingerprints []uint32
}

func newPiece(file FileID, fingerprints []uint32) piece {
	return piece{files: []FileID{file}, entries: len(fingerprints), fingerprints: fingerprints}
}

func (p piece) isStored() bool { return p.segment != nil && len(p.files) == len(p.segment.files) }

// claim returns the piece of a segment whose files are wanted, and are in no earlier segment.
func claim(s *segment, unclaimed map[FileID]bool) piece {
	p := piece{segment: s, entries: int(s.Entries)}
	for _, id := range s.files {
		if unclaimed[id] {
			p.files = append(p.files, id)
			delete(unclaimed, id)
		}
	}
	if p.files == nil {
		p.entries = 0
	}
	return p
}

// groupsOf says which pieces share a segment.
func groupsOf(pieces []piece) (groups [][]piece) {
	slices.SortStableFunc(pieces, func(a, b piece) int { return cmp.Compare(a.entries, b.entries) })
	entries := 0
	for _, p := range pieces {
		if groups == nil || p.entries > max(growth*entries, smallEntries) || entries+p.entries > maxEntries {
			groups = append(groups, nil)
			entries = 0
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], p)
		entries += p.entries
	}
	return groups
}

// replace stores some pieces as one segment, and then deletes those that they came from.
// The files of a segment that turns out to be damaged are unknown from then on.
func (x *Index) replace(ctx context.Context, pieces []piece) error {
	var files []FileID
	var sources []source
	var old []string
	entries := 0
	for _, p := range pieces {
		if p.segment != nil {
			old = append(old, p.segment.object.Key)
		}
		if p.files == nil {
			continue
		}
		source, err := p.source(ctx, len(files))
		if isUseless(err) {
			continue
		}
		if err != nil {
			return err
		}
		sources = append(sources, source)
		files = append(files, p.files...)
		entries += p.entries
	}
	if files != nil {
		header, content := encode(files, entries, sources)
		key := x.nameOf(header)
		if err := x.store.Create(ctx, key, bytes.NewReader(content)); err != nil {
			return err
		}
		old = slices.DeleteFunc(old, func(other string) bool { return other == key })
	}
	return x.store.Delete(ctx, old...)
}

// source gives the entries of a piece whose files get the numbers from first on.
func (p piece) source(ctx context.Context, first int) (source, error) {
	if p.segment == nil {
		return fileSource(uint32(first), p.fingerprints), nil
	}
	numbers := slices.Repeat([]int{dropped}, len(p.segment.files))
	for i, id := range p.files {
		numbers[p.segment.numbers[id]] = first + i
	}
	return p.segment.source(ctx, numbers)
}

// DestroyVersions deletes for good what a versioned bucket keeps of earlier segments. It stops at the first
// that it cannot delete, since the locks of newer ones end later. It returns those that are left, the oldest first.
func (x *Index) DestroyVersions(ctx context.Context) (left []store.Object, _ error) {
	versions, err := store.Collect(x.store.Noncurrent().List(ctx, Prefix))
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(versions, func(a, b store.Object) int { return a.Stored.Compare(b.Stored) })
	for i, version := range versions {
		if err := x.store.Noncurrent().Delete(ctx, version.Key); err != nil {
			return versions[i:], err
		}
	}
	return nil, nil
}
