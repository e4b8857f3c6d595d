// Package marker keeps the markers that say what was erased, and tells whether
// one covers a row.
//
// A marker holds a selector with keyed hashes in place of its values, so it can
// recognize a row without saying whose it was. Markers are never removed: they
// are what keeps a replay, or a late batch, from bringing a row back.
package marker

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"path"
	"slices"
	"time"

	json "github.com/go-json-experiment/json/v1"

	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
	"ttlarchive/internal/store"
)

// Header is all of a marker but its terms.
type Header struct {
	Format int `json:"format"`
	// Moment ends the erasure: an item that expires later is archived as usual.
	Moment time.Time `json:"moment"`
	// ByExpiry means that an imported row without a time of deletion is dated by its
	// expiry, and that the lives of erased rows have tombstones. Every new marker has it.
	ByExpiry bool `json:"by_expiry,omitzero"`
	// Listed means that hashes could not express the selection, so that only the marker's tombstones cover rows.
	Listed bool `json:"listed,omitzero"`
	format.Days
	// FromTime and ToTime, if set, narrow the first and the last of the days.
	FromTime *item.Time `json:"from_ms,omitzero"`
	ToTime   *item.Time `json:"to_ms,omitzero"`
	// Salt is the archive's, copied so that a marker works without archive.json.
	Salt string `json:"salt"`
	// Reference is the user's own text, such as a ticket number.
	Reference string `json:"reference,omitempty"`
	// Redact, if set, is the paths to take out of the covered rows, which stay.
	Redact []item.Path `json:"redact,omitempty"`
	// Holds has the ids of the holds that were in force when it was made.
	Holds []string `json:"holds,omitempty"`
}

// Spans reports whether a row is within the marker's range and not after its moment. A listed marker spans none.
func (h *Header) Spans(row *format.Row) bool {
	if h.Listed {
		return false
	}
	deleted := row.DeletedAt
	if h.ByExpiry && StandsForLife(row) {
		deleted = row.ExpiresAt
	}
	return deleted <= item.TimeOf(h.Moment) && h.isInRange(row) // NoTime is before every time
}

// isInRange reports whether a row is within the marker's days and times.
func (h *Header) isInRange(row *format.Row) bool {
	t := row.Time()
	isLateEnough := h.FromTime == nil || t != item.NoTime && t >= *h.FromTime
	isEarlyEnough := h.ToTime == nil || t != item.NoTime && t <= *h.ToTime
	return h.Contain(row.Day()) && isLateEnough && isEarlyEnough
}

// narrow takes the times of a selector, if it has any.
func (h *Header) narrow(period *query.Period) {
	if period != nil && period.From != item.NoTime {
		h.FromTime = &period.From
	}
	if period != nil && period.To != item.NoTime {
		h.ToTime = &period.To
	}
}

// Marker is erasures/<hash>.json, as it is kept in memory.
type Marker struct {
	Header
	Terms []Term `json:"terms"`

	object  store.Object
	content []byte // of a new marker, until it is stored
}

// Term is a query.Term whose tokens are hashed, and sorted.
type Term struct {
	query.Field
	Hashes []Hash `json:"hashes"`
}

// New returns the marker for a selector, which must have a term if it is hashable. With paths, it is a redaction.
// Holds may be nil.
func New(
	holds *Holds, s *query.Selector, salt string, moment time.Time, reference string, paths ...item.Path,
) (*Marker, error) {
	type storedTerm struct {
		query.Field
		Hashes []fullHash `json:"hashes"`
	}
	var stored struct {
		Header
		Terms []storedTerm `json:"terms"`
	}
	listed := !s.IsHashable()
	if listed {
		s = s.StandIn()
	}
	moment = moment.UTC().Truncate(time.Millisecond)
	m := &Marker{Header: Header{
		Moment: moment, ByExpiry: true, Listed: listed, Days: s.Days, Salt: salt, Reference: reference,
		Holds: holds.IDs(),
	}}
	m.narrow(s.Bounds().Period)
	for _, path := range paths {
		m.Redact = append(m.Redact, path.Readings()...)
	}
	m.Format = m.leastFormat(s.Terms)
	stored.Header = m.Header
	hasher := newHasher(salt)
	for _, term := range s.Terms {
		full := make([]fullHash, 0, len(term.Tokens))
		for token := range term.Tokens {
			full = append(full, hasher.full([]byte(token)))
		}
		slices.SortFunc(full, func(a, b fullHash) int { return bytes.Compare(a[:], b[:]) })
		short := make([]Hash, len(full))
		for i := range full {
			short[i] = Hash(full[i][:])
		}
		stored.Terms = append(stored.Terms, storedTerm{Field: term.Field, Hashes: full})
		m.Terms = append(m.Terms, Term{Field: term.Field, Hashes: short})
	}
	content, err := json.Marshal(stored)
	if err != nil {
		return nil, err
	}
	m.content = content
	m.object = store.Object{Key: format.ErasurePrefix + format.HashOf(content) + nameSuffix, Size: int64(len(content))}
	return m, nil
}

// leastFormat is the first format whose readers get a marker with these terms right.
func (h *Header) leastFormat(terms []query.Term) int {
	anyField := func(test func(query.Field) bool) bool {
		return slices.ContainsFunc(terms, func(term query.Term) bool { return test(term.Field) })
	}
	switch {
	case h.Listed, h.FromTime != nil, h.ToTime != nil, h.Redacts(), h.Holds != nil, anyField(needsFormat3):
		return format.LatestVersion
	case anyField(needsFormat2):
		return format.Version
	}
	return format.FirstVersion
}

func needsFormat3(field query.Field) bool {
	return field.OrPath.String() != "" || field.Each != nil || field.Binaries
}

func needsFormat2(field query.Field) bool {
	return field.Of == query.OfKeyPrefix || field.Of == query.OfSortKeyPrefix || field.Of == query.OfAnywhere
}

const nameSuffix = ".json"

// Key is where the marker is stored.
func (m *Marker) Key() string { return m.object.Key }

// Put stores a new marker. From then on it is in force.
func (m *Marker) Put(ctx context.Context, archive store.Store) error {
	if m.content == nil {
		return nil
	}
	if err := archive.Create(ctx, m.Key(), bytes.NewReader(m.content)); err != nil {
		return err
	}
	m.content = nil
	return nil
}

// Object is where the marker is stored, and its size.
func (m *Marker) Object() store.Object { return m.object }

// MoveTo has Put store a new marker in another folder, where it is not in force.
func (m *Marker) MoveTo(folder string) { m.object.Key = folder + path.Base(m.object.Key) }

// SelectorDigest is the same for markers that differ only in their moment.
func (m *Marker) SelectorDigest() string {
	digest := sha256.New()
	fmt.Fprintln(digest, m.From, m.To)
	if m.FromTime != nil {
		fmt.Fprintln(digest, "from", int64(*m.FromTime))
	}
	if m.ToTime != nil {
		fmt.Fprintln(digest, "to", int64(*m.ToTime))
	}
	for _, path := range m.Redact {
		fmt.Fprintf(digest, "redact %q\n", path)
	}
	for _, term := range m.Terms {
		fmt.Fprintf(digest, "%s %d\n", idOf(term.Field), len(term.Hashes))
		for i := range term.Hashes {
			digest.Write(term.Hashes[i][:])
		}
	}
	return format.ShortHash(digest.Sum(nil))
}

// idOf is the same for fields that give a row the same tokens.
func idOf(field query.Field) string {
	id := fmt.Sprintf("%s %q %v %t", field.Of, field.Path, field.Lengths, field.IgnoreCase)
	if field.Binaries {
		id += " binaries"
	}
	if field.Each != nil {
		id += fmt.Sprint(field.Each, field.OrEach)
	}
	return id + field.OrPath.String()
}

// testsAttribute reports whether a copy of a covered row can lack what the marker tests.
func (m *Marker) testsAttribute() bool {
	return slices.ContainsFunc(m.Terms, func(term Term) bool { return term.Of.IsInItem() })
}

// testsOnlyKeys means that the terms say the same of all the rows of a key.
func (m *Marker) testsOnlyKeys() bool {
	return !m.testsAttribute() && !slices.ContainsFunc(m.Terms, func(term Term) bool { return term.Of == query.OfRow })
}
