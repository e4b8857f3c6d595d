package ledger

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"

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
}

type importedGroup struct {
	Standing
	Fingerprints []byte `json:"fingerprints"` // CopyIDs, one after another
}

// ImportedKey is the key of the object that has the standings of a day's imported rows.
func ImportedKey(day format.Day) string {
	return format.LedgerPrefix + "imported/" + day.String() + ".json"
}

// decodeImported gives an object that is missing or damaged as an empty one, so that every row stands.
func decodeImported(content []byte) ([]importedGroup, error) {
	var object importedObject
	err := decode(content, &object)
	if errors.Is(err, errDamaged) {
		return nil, nil
	}
	return object.Groups, err
}

func (l *Ledger) readImported(ctx context.Context, day format.Day) ([]importedGroup, error) {
	content, err := l.get(ctx, ImportedKey(day))
	if err != nil {
		return nil, err
	}
	groups, err := decodeImported(content)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", l.store.URL(ImportedKey(day)), err)
	}
	return groups, nil
}

func standingsOf(groups []importedGroup) map[CopyID]Standing {
	standings := map[CopyID]Standing{}
	for _, g := range groups {
		for rest := g.Fingerprints; len(rest) >= len(CopyID{}); rest = rest[len(CopyID{}):] {
			standings[CopyID(rest)] = g.Standing
		}
	}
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

// Note gives a copy in a day a standing.
func (r Rulings) Note(day format.Day, id CopyID, standing Standing) {
	if r[day] == nil {
		r[day] = map[Standing][]CopyID{}
	}
	r[day][standing] = append(r[day][standing], id)
}

// RecordRulings stores one day's rulings in one write, so that a loser and its winner change places together.
// The rows that they prefer must be stored already. Call Flush afterwards.
func (l *Ledger) RecordRulings(ctx context.Context, day format.Day, r Rulings) error {
	hasLosers := false
	err := store.Update(ctx, l.store, ImportedKey(day), func(content []byte) ([]byte, error) {
		groups, err := decodeImported(content)
		if err != nil {
			return nil, err
		}
		standings := standingsOf(groups)
		for standing, ids := range r[day] {
			for _, id := range ids {
				standings[id] = standing
			}
		}
		groups = groupsOf(standings)
		hasLosers = slices.ContainsFunc(groups, func(g importedGroup) bool { return g.Verdict != Stands })
		changed, err := encode(importedObject{Format: version, Groups: groups})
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

// groupsOf gives the same groups for the same standings.
func groupsOf(standings map[CopyID]Standing) (groups []importedGroup) {
	numbers := map[Standing][]uint64{}
	for id, standing := range standings {
		if standing != (Standing{}) {
			numbers[standing] = append(numbers[standing], binary.BigEndian.Uint64(id[:]))
		}
	}
	inOrder := slices.SortedFunc(maps.Keys(numbers), func(a, b Standing) int {
		return cmp.Or(cmp.Compare(a.Verdict, b.Verdict), cmp.Compare(a.Exported, b.Exported))
	})
	for _, standing := range inOrder {
		g := importedGroup{Standing: standing}
		slices.Sort(numbers[standing])
		for _, n := range numbers[standing] {
			g.Fingerprints = binary.BigEndian.AppendUint64(g.Fingerprints, n)
		}
		groups = append(groups, g)
	}
	return groups
}
