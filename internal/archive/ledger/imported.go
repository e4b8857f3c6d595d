package ledger

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"

	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
	"ttlarchive/internal/store"
)

// Superseded is the Cause of the imported rows that were dropped as Outranked.
const Superseded Cause = "superseded"

// Verdict says whether better evidence of the same life has taken an imported row's place.
type Verdict string

// The verdicts.
const (
	// Stands is the verdict on every row of which the ledger says nothing.
	Stands Verdict = ""
	// Outranked means that a row with another identity stands for the deletion. Count the row under Superseded.
	Outranked Verdict = "outranked"
	// Outdated means that a copy with the same identity and other content does. The identity stays, so nothing is
	// counted. The row must lose to any other copy. Where no other copy is left, it is the best that there is.
	Outdated Verdict = "outdated"
)

// CopyID tells the copies of an imported row apart. It is a fingerprint of the identity and the content.
type CopyID [8]byte

// CopyOf needs the row's Item, ItemTypes and Excluded as they are stored.
func CopyOf(row *format.Row) CopyID {
	text := query.AppendRowToken(make([]byte, 0, 1024), row)
	for _, part := range [][]byte{row.Item, row.ItemTypes} {
		text = binary.BigEndian.AppendUint32(text, uint32(len(part)))
		text = append(text, part...)
	}
	// Or a rewrite could make the better copy look like the one that it has beaten.
	for _, path := range row.Excluded {
		text = binary.BigEndian.AppendUint32(text, uint32(len(path)))
		text = append(text, path...)
	}
	sum := sha256.Sum256(text)
	return CopyID(sum[:])
}

// Standing is what the ledger knows of one copy of an imported row.
type Standing struct {
	Verdict Verdict `json:"verdict,omitzero"`
	// Exported is the time of the latest export that had the copy, or 0 if that is not known.
	Exported item.Time `json:"exported_ms,omitzero"`
}

// importedObject is ledger/imported/YYYY-MM-DD.json.
type importedObject struct {
	Format int             `json:"format"`
	Groups []importedGroup `json:"groups"`
	// Lost means that an earlier object is gone, so that this one may lack standings.
	Lost bool `json:"lost,omitzero"`
}

// ruling is a standing, and when it was given. Of two for one copy, the later holds.
type ruling struct {
	Standing
	Revision int64 `json:"revision,omitzero"`
}

type importedGroup struct {
	ruling
	Fingerprints []byte `json:"fingerprints"` // CopyIDs, one after another
}

const importedPrefix = format.LedgerPrefix + "imported/"

// ImportedKey is the key of the object that has the standings of a day's imported rows.
func ImportedKey(day format.Day) string { return dayKey(importedPrefix, day) }

// ImportedDays returns, in order, the days into which rows have been imported.
func (l *Ledger) ImportedDays(ctx context.Context) (days []format.Day, _ error) {
	objects, err := store.Collect(l.store.List(ctx, importedPrefix))
	for _, object := range objects {
		if day, err := format.ParseDay(strings.TrimSuffix(path.Base(object.Key), ".json")); err == nil {
			days = append(days, day)
		}
	}
	return days, err
}

// currentImported gives an object that is missing or damaged as an empty one, so that every row stands.
func currentImported(content []byte, record *Day) (*importedObject, error) {
	object := new(importedObject)
	err := decode(content, object)
	if errors.Is(err, errDamaged) {
		return &importedObject{Format: version, Lost: content != nil || record.HasSuperseded}, nil
	}
	return object, err
}

func (l *Ledger) readImported(ctx context.Context, day format.Day) ([]importedGroup, error) {
	content, err := get(ctx, l.store, ImportedKey(day))
	if err != nil {
		return nil, err
	}
	object, err := currentImported(content, new(Day))
	return object.Groups, l.readError(ImportedKey(day), err)
}

// byCopy gives each copy what value makes of its ruling.
func byCopy[T any](groups []importedGroup, value func(ruling) T) map[CopyID]T {
	values := map[CopyID]T{}
	for _, g := range groups {
		for rest := g.Fingerprints; len(rest) >= len(CopyID{}); rest = rest[len(CopyID{}):] {
			values[CopyID(rest)] = value(g.ruling)
		}
	}
	return values
}

func rulingsOf(groups []importedGroup) map[CopyID]ruling {
	return byCopy(groups, func(r ruling) ruling { return r })
}

func standingsOf(groups []importedGroup) map[CopyID]Standing {
	standings := byCopy(groups, func(r ruling) Standing { return r.Standing })
	maps.DeleteFunc(standings, func(_ CopyID, standing Standing) bool { return standing == Standing{} })
	return standings
}

// Standings returns what is recorded of a day's imported rows.
func (l *Ledger) Standings(ctx context.Context, day format.Day) (map[CopyID]Standing, error) {
	groups, err := l.readImported(ctx, day)
	return standingsOf(groups), err
}

// Superseded returns the verdict on a day's rows, which need their Item. The function may be used concurrently.
// It is nil, and no request is made, if the day as it was last read has no verdict.
func (l *Ledger) Superseded(ctx context.Context, day format.Day) (func(*format.Row) Verdict, error) {
	if !l.Cached(day).HasSuperseded {
		return nil, nil
	}
	groups, err := l.readImported(ctx, day)
	if err != nil {
		return nil, err
	}
	losers := standingsOf(slices.DeleteFunc(groups, func(g importedGroup) bool {
		return g.Verdict != Outranked && g.Verdict != Outdated
	}))
	return func(row *format.Row) Verdict {
		if format.Reason(row.Reason) != format.ReasonImported {
			return Stands
		}
		return losers[CopyOf(row)].Verdict
	}, nil
}

// Rulings collects new standings, in eight bytes each.
type Rulings map[format.Day]map[Standing][]CopyID

// NoteDay marks a day as one that has imported rows.
func (r Rulings) NoteDay(day format.Day) {
	if r[day] == nil {
		r[day] = map[Standing][]CopyID{}
	}
}

// Note gives a copy in a day a standing.
func (r Rulings) Note(day format.Day, id CopyID, standing Standing) {
	r.NoteDay(day)
	r[day][standing] = append(r[day][standing], id)
}

// RecordRulings stores one day's rulings in one write, so that a loser and its winner change places together.
// The rows that they prefer must be stored already. Call Flush afterwards.
func (l *Ledger) RecordRulings(ctx context.Context, day format.Day, r Rulings) error {
	before, err := l.ReadDay(ctx, day)
	if err != nil {
		return err
	}
	hasLosers := false
	err = l.updateObject(ctx, ImportedKey(day), func(content []byte) ([]byte, error) {
		object, err := currentImported(content, before)
		if err != nil {
			return nil, err
		}
		object.rule(r[day])
		hasLosers = slices.ContainsFunc(object.Groups, func(g importedGroup) bool { return g.Verdict != Stands })
		changed, err := encode(object)
		if err != nil || bytes.Equal(changed, content) {
			return nil, err
		}
		return changed, nil
	})
	if err != nil || !hasLosers {
		return err
	}
	return l.Update(ctx, day, func(record *Day) error {
		record.HasSuperseded = true
		return nil
	})
}

func (o *importedObject) rule(standings map[Standing][]CopyID) {
	revision := nextRevision(0)
	for _, g := range o.Groups {
		revision = max(revision, g.Revision+1)
	}
	// A winner is recorded even if nothing else is known of it, or a copy in which it has lost could outrank it.
	hasLosers := false
	for standing := range standings {
		hasLosers = hasLosers || standing.Verdict != Stands
	}
	rulings := rulingsOf(o.Groups)
	for standing, ids := range standings {
		for _, id := range ids {
			if earlier, known := rulings[id]; earlier.Standing != standing || !known && hasLosers {
				rulings[id] = ruling{Standing: standing, Revision: revision}
			}
		}
	}
	o.Groups = groupsOf(rulings)
}

// unite takes in the later rulings of a copy, and reports whether it had any.
func (o *importedObject) unite(other *importedObject) (changed bool) {
	rulings := rulingsOf(o.Groups)
	for id, theirs := range rulingsOf(other.Groups) {
		if ours, known := rulings[id]; !known || theirs.Revision > ours.Revision {
			rulings[id] = theirs
			changed = true
		}
	}
	o.Groups = groupsOf(rulings)
	return changed
}

// groupsOf gives the same groups for the same rulings.
func groupsOf(rulings map[CopyID]ruling) (groups []importedGroup) {
	numbers := map[ruling][]uint64{}
	for id, r := range rulings {
		numbers[r] = append(numbers[r], binary.BigEndian.Uint64(id[:]))
	}
	inOrder := slices.SortedFunc(maps.Keys(numbers), func(a, b ruling) int {
		return cmp.Or(
			cmp.Compare(a.Verdict, b.Verdict), cmp.Compare(a.Exported, b.Exported), cmp.Compare(a.Revision, b.Revision),
		)
	})
	for _, r := range inOrder {
		g := importedGroup{ruling: r}
		slices.Sort(numbers[r])
		for _, n := range numbers[r] {
			g.Fingerprints = binary.BigEndian.AppendUint64(g.Fingerprints, n)
		}
		groups = append(groups, g)
	}
	return groups
}

// importedKeeper is the keeper of a day's importedObject.
type importedKeeper struct {
	record   *Day
	copies   importedObject
	hasSound bool
}

func (k *importedKeeper) isWhole(content []byte) (bool, error) {
	object, err := currentImported(content, k.record)
	return err == nil && !object.Lost, err
}

func (k *importedKeeper) gather(content []byte) error {
	object := new(importedObject)
	if err := decode(content, object); err != nil {
		return err
	}
	k.copies.unite(object)
	k.hasSound = k.hasSound || !object.Lost
	return nil
}

func (k *importedKeeper) mend(content []byte) ([]byte, error) {
	object, err := currentImported(content, k.record)
	if err != nil {
		return nil, err
	}
	// Even without a ruling, the object says that the day has imported rows.
	changed := object.unite(&k.copies) || content == nil && k.hasSound
	if object.Lost && k.hasSound {
		object.Lost = false
	} else if !changed {
		return nil, nil
	}
	return encode(object)
}

func (k *importedKeeper) accept(content []byte) ([]byte, error) {
	object, err := currentImported(content, k.record)
	if err != nil || !object.Lost {
		return nil, err
	}
	object.Lost = false
	return encode(object)
}
