package archive

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"ttlarchive/internal/archive/keyindex"
	"ttlarchive/internal/archive/marker"
	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
)

// This file reads one batch of a Reader's keys, in three rounds of requests: the key index says which
// files have the partition, their key columns say which rows come next, and then those rows are read.

const (
	// windowsInFlight lets a partition with a row on each day of a year be read in one round.
	windowsInFlight = 512
	// A batch ends at batchKeys, or at about batchItemBytes of items. That is more than most pages of a Query take.
	batchKeys      = 8192
	batchItemBytes = 2 << 20
	// maxBatchBytes ends it if its rows turn out to be larger than their neighbours.
	maxBatchBytes = 4 * batchItemBytes
	// A caller that takes more keys than it expected gets batchGrowth times as many in the next batch.
	batchGrowth = 8
)

// lookup is one call of Reader.Latest.
type lookup struct {
	KeyRange
	reader *Reader
	rest   span // that is yet to be read
	limit  int  // of the keys in the next batch

	files  *fileView
	answer keyindex.Answer // of files.index
}

// find is a key's rows in one row group: first where they lie, and then one of them.
type find struct {
	order []byte
	bytes int
	group *rowGroup
	rows  piece
	row   *format.Row
	kind  findKind
}

type findKind uint8

const (
	storedRow      findKind = iota
	quarantinedRow          // the row is in no file, and has only its identity
	erasedDelete            // the row is an application's delete that is yet to be removed, and is never shown
)

// nearest keeps the finds of the first keys in a direction, within limits. It may be used concurrently.
type nearest struct {
	descending        bool
	maxKeys, maxBytes int

	mu    sync.Mutex
	span  span // shrinks to the keys that are kept
	finds []find
	added int // bytes since the last trim
}

func (n *nearest) wanted() span {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.span
}

func (n *nearest) add(finds []find) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, f := range finds {
		if n.span.has(f.order) {
			n.finds = append(n.finds, f)
			n.added += f.bytes
		}
	}
	if n.added > n.maxBytes {
		n.trim()
	}
}

// trim sorts the finds, and drops the keys that are past a limit. The first always stays.
func (n *nearest) trim() {
	slices.SortFunc(n.finds, func(a, b find) int { return bytes.Compare(a.order, b.order) })
	if n.descending {
		slices.Reverse(n.finds)
	}
	n.added = 0
	var keys, size, kept int
	for finds := range eachKey(n.finds) {
		if keys >= n.maxKeys || size >= n.maxBytes {
			n.span.pass(finds[0].order, !n.descending)
			n.finds = slices.Delete(n.finds, kept, len(n.finds))
			return
		}
		keys++
		kept += len(finds)
		for _, f := range finds {
			size += f.bytes
		}
	}
}

// eachKey yields the finds of one key after another. They must be sorted.
func eachKey(finds []find) iter.Seq[[]find] {
	return func(yield func([]find) bool) {
		for start, end := 0, 0; start < len(finds); start = end {
			for end < len(finds) && bytes.Equal(finds[end].order, finds[start].order) {
				end++
			}
			if !yield(finds[start:end]) {
				return
			}
		}
	}
}

// nextBatch is readBatch in a recent view. If a file is gone, it reads what has replaced it.
func (l *lookup) nextBatch(ctx context.Context) ([]find, span, error) {
	var outdated *fileView
	for unchanged := 0; ; {
		if err := l.useView(ctx, outdated); err != nil {
			return nil, span{}, err
		}
		if outdated == nil && l.answer.Outdated() { // a new view costs less than opening all of a segment's files
			outdated = l.files
			continue
		}
		unchanged++
		if outdated == nil || !slices.Equal(outdated.listed, l.files.listed) {
			unchanged = 0
		}
		finds, done, err := l.readBatch(ctx)
		_, isProblem := errors.AsType[*store.Problem](err)
		if isProblem || !errors.Is(err, store.ErrNotFound) || unchanged == maxSameListings {
			return finds, done, err
		}
		outdated = l.files
	}
}

func (l *lookup) useView(ctx context.Context, outdated *fileView) error {
	files, err := l.reader.view(ctx, l.Keys, outdated)
	if err == nil && files != l.files {
		l.files = files
		l.answer = files.index.Lookup(ctx, [][]byte{l.PK})
	}
	return err
}

// readBatch returns the rows of the next keys in order, and the span of which those are all.
func (l *lookup) readBatch(ctx context.Context) ([]find, span, error) {
	if err := l.files.quarantine.checkKeysOf(l.PK); err != nil {
		return nil, span{}, err
	}
	groups, err := l.findGroups(ctx)
	if err != nil {
		return nil, span{}, err
	}
	places := &nearest{descending: l.Descending, maxKeys: l.limit, maxBytes: batchItemBytes, span: l.reach(groups)}
	if err := l.findPlaces(ctx, groups, places); err != nil {
		return nil, span{}, err
	}
	places.trim()

	byGroup := map[*rowGroup][]find{}
	for _, place := range places.finds {
		byGroup[place.group] = append(byGroup[place.group], place)
	}
	rows := &nearest{descending: l.Descending, maxKeys: l.limit, maxBytes: maxBatchBytes, span: places.span}
	for _, waiting := range l.files.quarantine.byKey[string(l.PK)] {
		rows.add([]find{{order: l.order(waiting[0].SK), row: waiting[0], kind: quarantinedRow}})
	}
	keepIn := new(Query).readOptions(l.files.erasures).keepIn
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(windowsInFlight)
	for group, places := range byGroup {
		reads.Go(func() error { return l.readRows(ctx, group, places, keepIn(group.file.File), rows) })
	}
	err = reads.Wait()
	rows.trim()
	return rows.finds, rows.span, err
}

// findGroups returns the row groups that may hold a wanted key.
func (l *lookup) findGroups(ctx context.Context) (groups []*rowGroup, _ error) {
	var mu sync.Mutex
	add := func(opened *footer) {
		mu.Lock()
		defer mu.Unlock()
		for i := range opened.groups {
			if g := &opened.groups[i]; g.mayHold(l.PK) {
				groups = append(groups, g)
			}
		}
	}
	opens, ctx := errgroup.WithContext(ctx)
	opens.SetLimit(requestsInFlight)
	for i := range l.files.listed {
		file := &l.files.listed[i]
		if _, mayHold := l.answer.About(file.id); !mayHold {
			continue
		}
		if opened, found := l.reader.footers.find(file.version); found {
			add(opened)
			continue
		}
		archive := l.files.archive
		opens.Go(func() error {
			opened, err := l.reader.footers.get(ctx, file.version, func(ctx context.Context) (*footer, error) {
				return archive.readFooter(ctx, file, l.Keys)
			})
			if err == nil {
				add(opened)
			}
			return err
		})
	}
	err := opens.Wait()
	return groups, err
}

// mayBeAmong reports whether a row group with some hashes may hold a wanted key.
func (l *lookup) mayBeAmong(hashes keyHashes) bool {
	if bytes.Equal(l.From.Key, l.To.Key) {
		return hashes.mayHave(l.PK, l.From.Key)
	}
	return hashes.mayHave(l.PK, nil)
}

// reach ends a batch with the first row group that is full of wanted keys. So a page of a
// large partition reads the keys of a few groups, and not of all that are yet to come.
func (l *lookup) reach(groups []*rowGroup) span {
	reach := l.rest
	for _, g := range groups {
		switch keys := g.sortKeys.Load(); {
		case keys == nil || !l.rest.covers(*keys):
		case l.Descending:
			reach.raise(keys.from)
		default:
			reach.lower(keys.before)
		}
	}
	return reach
}

func (l *lookup) findPlaces(ctx context.Context, groups []*rowGroup, into *nearest) error {
	archive := l.files.archive
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(windowsInFlight)
	for _, g := range groups {
		if keys := g.sortKeys.Load(); keys != nil && !keys.overlaps(into.wanted()) {
			continue
		}
		if hashes, found := l.reader.hashes.find(g.name); found && !l.mayBeAmong(hashes) {
			continue
		}
		reads.Go(func() error {
			table, err := l.keysIn(ctx, archive, g)
			if err == nil {
				l.addPlaces(g, table, into)
			}
			return err
		})
	}
	return reads.Wait()
}

// keysIn lets all lookups share the first reading of a row group, whose hashes spare most of them their own.
func (l *lookup) keysIn(ctx context.Context, a *Archive, g *rowGroup) (*keyTable, error) {
	name := g.name + " " + string(l.PK)
	hashes, err := l.reader.hashes.get(ctx, g.name, func(ctx context.Context) (hashes keyHashes, _ error) {
		table, err := a.readKeyTable(ctx, g, l.PK, func(rows []format.Row) { hashes = newKeyHashes(rows) })
		if err == nil {
			l.reader.tables.add(name, table)
		}
		return hashes, err
	})
	if err != nil || !l.mayBeAmong(hashes) {
		return new(keyTable), err
	}
	return l.reader.tables.get(ctx, name, func(ctx context.Context) (*keyTable, error) {
		return a.readKeyTable(ctx, g, l.PK, func([]format.Row) {})
	})
}

func (l *lookup) addPlaces(g *rowGroup, table *keyTable, into *nearest) {
	keys := table.within(into.wanted())
	if len(keys) == 0 {
		return
	}
	// One key over the limit shows where the batch ends.
	if count := min(len(keys), l.limit+1); l.Descending {
		keys = keys[len(keys)-count:]
	} else {
		keys = keys[:count]
	}
	itemBytes := g.file.content.MeanItemBytes(g.index)
	places := make([]find, len(keys))
	for i, key := range keys {
		places[i] = find{order: bytes.Clone(table.orderOf(key)), bytes: itemBytes, group: g, rows: key.rows}
	}
	into.add(places)
}

// readRows adds the rows that count among each key's in one row group. Keep leaves out and redacts what is erased.
func (l *lookup) readRows(ctx context.Context, g *rowGroup, places []find, keep rowTest, into *nearest) error {
	slices.SortFunc(places, func(a, b find) int { return cmp.Compare(a.rows.from, b.rows.from) })
	window := format.Window{Group: g.index, From: int(places[0].rows.from), To: int(places[len(places)-1].rows.to)}
	var testErr error // is no fault of the file
	err := l.files.archive.withWindow(ctx, g.file, window, func(lent []format.Row) error {
		if err := g.file.checkOrder(lent); err != nil {
			return err
		}
		var finds []find
		for _, place := range places {
			rows := lent[int(place.rows.from)-window.From : int(place.rows.to)-window.From]
			if finds, testErr = appendCounting(ctx, finds, place.order, rows, keep); testErr != nil {
				return nil
			}
		}
		into.add(finds)
		return nil
	})
	return cmp.Or(err, testErr)
}

// appendCounting appends copies of those among the rows of one key that can decide anything.
func appendCounting(ctx context.Context, finds []find, order []byte, lent []format.Row, keep rowTest) ([]find, error) {
	rows := make([]*format.Row, len(lent))
	var lastDelete *format.Row
	for i := range lent {
		rows[i] = &lent[i]
		if marker.IsDelete(rows[i]) {
			lastDelete = rows[i]
		}
	}
	rows, err := pick(ctx, rows, keep)
	if err != nil {
		return nil, err
	}
	add := func(row *format.Row, kind findKind) {
		finds = append(finds, find{order: order, bytes: row.Size(), row: row.Clone(), kind: kind})
	}
	for _, row := range keyRowsOf(rows).counting() {
		add(row, storedRow)
	}
	if lastDelete != nil && !slices.Contains(rows, lastDelete) {
		add(lastDelete, erasedDelete)
	}
	return finds, nil
}

// keyRowsOf takes the rows of one key, in the order of identity.
func keyRowsOf(rows []*format.Row) *keyRows {
	k := new(keyRows)
	for _, row := range rows {
		k.note(row)
	}
	return k
}

// counting returns the rows that can decide anything, beside those of other files.
func (k *keyRows) counting() []*format.Row {
	switch {
	case k.last == nil:
		return nil
	case k.witnessed == nil || k.witnessed == k.last:
		return []*format.Row{k.last}
	}
	return []*format.Row{k.witnessed, k.last}
}
