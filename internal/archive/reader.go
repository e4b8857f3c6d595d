package archive

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"reflect"
	"sync"

	"golang.org/x/sync/errgroup"

	"ttlarchive/internal/archive/keyindex"
	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/format"
	"ttlarchive/internal/query"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
)

// The memory of a Reader's caches.
const (
	footerCacheBytes = 32 << 20
	tableCacheBytes  = 16 << 20
	hashCacheBytes   = 32 << 20
)

// Reader answers many lookups by key, for as long as a process lives. It may be used concurrently,
// and needs no time between calls. A lookup sees all that was stored, or erased, four seconds before it began.
type Reader struct {
	store   store.Store
	archive recent[Archive]
	footers *cache[*footer]
	tables  *cache[*keyTable]
	hashes  *cache[keyHashes]

	mu    sync.Mutex
	views map[format.Keys]*recent[fileView]
}

// NewReader returns a reader of an archive, which need not exist yet. It reads nothing.
func NewReader(a *Archive) *Reader {
	r := &Reader{
		store:   a.store,
		footers: newCache[*footer](footerCacheBytes),
		tables:  newCache[*keyTable](tableCacheBytes),
		hashes:  newCache[keyHashes](hashCacheBytes),
		views:   map[format.Keys]*recent[fileView]{},
	}
	r.archive.read = r.reopen
	return r
}

// reopen keeps the open archive, with all that it has read, for as long as archive.json stays the same.
func (r *Reader) reopen(ctx context.Context, previous *Archive) (*Archive, error) {
	a, err := openStored(ctx, r.store)
	if err == nil && previous != nil && reflect.DeepEqual(a.Manifest, previous.Manifest) {
		return previous, nil
	}
	return a, err
}

// Manifest returns archive.json as it was at most five seconds ago. The caller must not change it.
func (r *Reader) Manifest(ctx context.Context) (*Manifest, error) {
	a, err := r.archive.get(ctx, nil)
	if err != nil {
		return nil, err
	}
	return a.Manifest, nil
}

// Keys returns the names and types of the keys that the data files have. They are zero if no file says.
func (r *Reader) Keys(ctx context.Context) (format.Keys, error) {
	layout, err := storedLayout(ctx, r.store)
	if layout == nil {
		return format.Keys{}, err
	}
	return layout.Keys, err
}

// Latest yields the most recent row of each key in a range, in DynamoDB's order. The caller may stop early.
// An error is the last that it yields. That is ErrIncomplete, with a *store.Problem, if a file is missing or damaged.
//
// An erased row counts as never stored, so an older row of its key is yielded. See Newest.Gone.
func (r *Reader) Latest(ctx context.Context, keys KeyRange) iter.Seq2[Newest, error] {
	return func(yield func(Newest, error) bool) {
		l := &lookup{reader: r, KeyRange: keys, rest: keys.span(), limit: batchKeys}
		if keys.Expected > 0 {
			l.limit = min(keys.Expected, batchKeys)
		}
		for isLeft := !l.rest.isEmpty(); isLeft; {
			finds, done, err := l.nextBatch(ctx)
			if err != nil {
				yield(Newest{}, markIncomplete(err))
				return
			}
			for ofKey := range eachKey(finds) {
				newest, err := l.files.newest(ctx, ofKey)
				if err != nil {
					yield(Newest{}, markIncomplete(err))
					return
				}
				if newest.Row != nil && !yield(newest, nil) {
					return
				}
			}
			l.rest, isLeft = l.rest.after(done, keys.Descending)
			l.limit = min(l.limit*batchGrowth, batchKeys)
		}
	}
}

func markIncomplete(err error) error {
	if _, isProblem := errors.AsType[*store.Problem](err); isProblem && !errors.Is(err, ErrIncomplete) {
		return errors.Join(ErrIncomplete, err)
	}
	return err
}

// fileView is all that a lookup needs beside the data files, as it was at one time.
type fileView struct {
	archive    *Archive
	settings   *settings.Settings
	quarantine *Quarantine
	erasures   *Erasures
	listed     []listedFile
	index      *keyindex.View
	// ledger is read only for a row that retention may have left behind, and so after the listing.
	ledger recent[ledger.Snapshot]
}

type listedFile struct {
	File
	id keyindex.FileID
	// version names the file in the caches. Damage or a repair gives it another.
	version string
}

// view returns a recent view for a table's keys, but never the outdated one, which may be nil.
func (r *Reader) view(ctx context.Context, keys format.Keys, outdated *fileView) (*fileView, error) {
	r.mu.Lock()
	if r.views[keys] == nil {
		r.views[keys] = &recent[fileView]{read: func(ctx context.Context, previous *fileView) (*fileView, error) {
			return r.readView(ctx, keys, previous)
		}}
	}
	views := r.views[keys]
	r.mu.Unlock()
	return views.get(ctx, outdated)
}

func (r *Reader) readView(ctx context.Context, keys format.Keys, previous *fileView) (*fileView, error) {
	a, err := r.archive.get(ctx, nil)
	if err != nil {
		return nil, err
	}
	v := &fileView{archive: a}
	if v.settings, err = a.Manifest.Parse(); err != nil {
		return nil, err
	}
	v.ledger.read = func(ctx context.Context, _ *ledger.Snapshot) (*ledger.Snapshot, error) {
		return a.Ledger().Read(ctx, format.Days{})
	}
	var known *Quarantine
	if previous != nil && previous.archive == a {
		known = previous.quarantine
	}
	var listing Listing
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		v.index, _ = a.Index.Read(ctx) // what it could not read, it does not know
		return nil
	})
	group.Go(func() (err error) {
		if v.quarantine, err = a.ReadQuarantine(ctx, keys, new(query.Selector), known); err != nil {
			return err
		}
		v.erasures, listing, err = a.beginWith(ctx, new(Query), a.surveyGaps)
		return err
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	for _, file := range listing.Files() {
		version := format.HashOf(fmt.Append(nil, file.Object, keys))
		v.listed = append(v.listed, listedFile{File: file, id: keyindex.IDOf(file.Object), version: version})
	}
	return v, nil
}
