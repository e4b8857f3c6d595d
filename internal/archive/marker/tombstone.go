package marker

import (
	"bytes"
	"context"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"

	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
	"ttlarchive/internal/store"
)

// tombstonePages keeps a tombstone at 65,536 hashes, or 2.3 MB.
const tombstonePages = 256

// Tombstones collects the identities that a marker erases, but could not
// recognize by its terms:
//
//   - a row that is erased by an attribute, since a later copy can lack that attribute
//   - a row that is dated after the marker's moment
//   - every row of a listed marker
//   - the row that an import would make of an erased row's life
//   - that an erased row was an application's delete: see deletes.go
//
// They are stored before the rows go. All but a few wait in a temporary file.
// The zero value is ready, and may be used concurrently.
type Tombstones struct {
	mu      sync.Mutex
	file    *pageFile
	lists   map[tombstoneID]*pagedList
	hashers map[string]*hasher // by salt
	err     error              // of the temporary file

	token, eventID []byte // scratch space
}

type tombstoneID struct {
	marker *Marker
	day    format.Day
}

// Note adds what the markers need to keep an erased row or attribute, and that of its life, from coming back.
func (t *Tombstones) Note(finding Finding, row *format.Row) {
	if finding.Outcome == Erased && !finding.Copy {
		t.bury(finding.By, row)
	}
	for _, m := range finding.Redactions {
		t.bury(m, row)
	}
}

// Empty reports whether Put has nothing to store.
func (t *Tombstones) Empty() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.lists == nil
}

func (t *Tombstones) bury(m *Marker, row *format.Row) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.add(m, row)
	if row.PK == nil || StandsForLife(row) {
		return
	}
	t.noteDelete(m, row)
	life := format.Row{PK: row.PK, SK: row.SK, Reason: imported, DeletedAt: item.NoTime, ExpiresAt: row.ExpiresAt}
	t.eventID = life.AppendImportedID(t.eventID[:0])
	life.EventID = t.eventID
	t.add(m, &life)
}

var imported = []byte(format.ReasonImported)

// StandsForLife reports whether a row is of an item whose deletion nobody saw.
func StandsForLife(row *format.Row) bool {
	return row.DeletedAt == item.NoTime && bytes.Equal(row.Reason, imported)
}

// add adds an identity, unless the marker covers every row that has it.
func (t *Tombstones) add(m *Marker, row *format.Row) {
	if m.testsAttribute() || !m.Spans(row) {
		t.addHash(m, row)
	}
}

func (t *Tombstones) addHash(m *Marker, row *format.Row) {
	if t.err != nil {
		return
	}
	if t.lists == nil {
		t.file = new(pageFile)
		t.lists = map[tombstoneID]*pagedList{}
		t.hashers = map[string]*hasher{}
	}
	id := tombstoneID{marker: m, day: row.Day()}
	if t.lists[id] == nil {
		t.lists[id] = &pagedList{file: t.file}
	}
	if t.hashers[m.Salt] == nil {
		t.hashers[m.Salt] = newHasher(m.Salt)
	}
	t.token = query.AppendRowToken(t.token[:0], row)
	t.err = t.lists[id].add(newRecord(t.hashers[m.Salt].short(t.token), 0))
}

// Put stores what has been noted since it last succeeded.
func (t *Tombstones) Put(ctx context.Context, archive store.Store) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.err != nil || t.lists == nil {
		return t.err
	}
	for id, list := range t.lists {
		for from := 0; from <= len(list.pages); from += tombstonePages {
			records, err := list.sorted(from, from+tombstonePages)
			if err != nil {
				return err
			}
			if err := id.put(ctx, archive, slices.Compact(records)); err != nil {
				return err
			}
		}
	}
	t.file.remove()
	t.lists = nil
	return nil
}

func (id tombstoneID) put(ctx context.Context, archive store.Store, records []record) error {
	if len(records) == 0 {
		return nil
	}
	hashes := make([]Hash, len(records))
	for i, r := range records {
		hashes[i] = r.hash()
	}
	m := id.marker
	header := Header{Format: format.FirstVersion, Moment: m.Moment, Days: format.OneDay(id.day), Salt: m.Salt}
	if m.Redacts() {
		header.Format = m.Format
		header.Redact = m.Redact
	}
	terms := []Term{{Field: query.Field{Of: query.OfRow}, Hashes: hashes}}
	content, err := json.Marshal(&Marker{Header: header, Terms: terms})
	if err != nil {
		return err
	}
	folder := id.day.Folder(format.TombstonePrefix) + IDOf(id.marker.Key())
	return archive.Create(ctx, folder+"/"+format.HashOf(content)+nameSuffix, bytes.NewReader(content))
}

// markerKeyOf returns the key of the marker in whose folder a tombstone lies.
// One that lies directly in its day's folder names none.
func markerKeyOf(tombstoneKey string) (key string, named bool) {
	folder := path.Base(path.Dir(tombstoneKey))
	return format.ErasurePrefix + folder + nameSuffix, !strings.HasPrefix(folder, format.PartitionColumn+"=")
}
