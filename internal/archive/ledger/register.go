package ledger

import (
	"cmp"
	"context"
	"errors"
	"time"

	"ttlarchive/internal/format"
)

const registerKey = format.LedgerPrefix + "erasures.json"

// Erasure is what the ledger knows of an erasure, besides its counts.
type Erasure struct {
	// Finished is when all that it covers was first known to be removed.
	Finished time.Time `json:"finished,omitzero"`
	// Uncounted means that it is older than the ledger, which lacks what it removed.
	Uncounted bool `json:"uncounted,omitzero"`
	// Deleted is when the deletion of its marker was accepted as final.
	Deleted time.Time `json:"deleted,omitzero"`
	Left    Left      `json:"left,omitzero"`
}

// Left counts the rows and records that an erasure had to leave, as its receipt did.
type Left struct {
	// Counted is zero if no command has seen the erasure to its end. A sweep does not count for each marker.
	Counted time.Time `json:"counted"`

	Held              int64 `json:"held,omitzero"`
	Mentioned         int64 `json:"mentioned,omitzero"`
	MentionsUncounted bool  `json:"mentions_uncounted,omitzero"`
	Untested          int64 `json:"untested,omitzero"`
	Unsearched        int64 `json:"unsearched,omitzero"`
}

// register is ledger/erasures.json.
type register struct {
	Format   int                `json:"format"`
	Erasures map[string]Erasure `json:"erasures"` // by the marker's key
	// Lost means that an earlier register was damaged, so that this one may lack erasures.
	Lost bool `json:"lost,omitzero"`
}

// currentRegister gives a damaged register as an empty one that is Lost.
func currentRegister(content []byte) (*register, error) {
	r := new(register)
	err := decode(content, r)
	if errors.Is(err, errDamaged) || err == nil && r.Erasures == nil {
		return &register{Format: version, Erasures: map[string]Erasure{}, Lost: content != nil}, nil
	}
	return r, err
}

// unite takes in what another register knows, and reports whether any of it is new.
func (r *register) unite(erasures map[string]Erasure) (grown bool) {
	for key, other := range erasures {
		before, known := r.Erasures[key]
		after := Erasure{
			Finished:  cmp.Or(before.Finished, other.Finished),
			Uncounted: before.Uncounted || other.Uncounted,
			Deleted:   cmp.Or(before.Deleted, other.Deleted),
			Left:      before.Left,
		}
		if other.Left.Counted.After(before.Left.Counted) {
			after.Left = other.Left
		}
		r.Erasures[key] = after
		grown = grown || !known || after != before
	}
	return grown
}

// Erasures returns the register, by the keys of the markers.
func (l *Ledger) Erasures(ctx context.Context) (map[string]Erasure, error) {
	content, err := get(ctx, l.unconfirmed, registerKey)
	if err != nil {
		return nil, err
	}
	r, err := currentRegister(content)
	return r.Erasures, l.readError(registerKey, err)
}

// Register names markers, so that their deletion is noticed.
func (l *Ledger) Register(ctx context.Context, markerKeys []string) error {
	return l.addToRegister(ctx, markerKeys, Erasure{})
}

// MarkFinished records that erasures have removed all that they cover.
func (l *Ledger) MarkFinished(ctx context.Context, markerKeys []string) error {
	return l.addToRegister(ctx, markerKeys, Erasure{Finished: time.Now().UTC().Truncate(time.Second)})
}

// RecordLeft records what erasures have left, in place of any earlier count.
func (l *Ledger) RecordLeft(ctx context.Context, markerKeys []string, left Left) error {
	left.Counted = time.Now().UTC().Truncate(time.Millisecond)
	return l.addToRegister(ctx, markerKeys, Erasure{Left: left})
}

// MarkUncounted records that erasures are older than the ledger.
func (l *Ledger) MarkUncounted(ctx context.Context, markerKeys []string) error {
	return l.addToRegister(ctx, markerKeys, Erasure{Uncounted: true})
}

// AcceptDeleted records that markers will not come back.
func (l *Ledger) AcceptDeleted(ctx context.Context, markerKeys []string, now time.Time) error {
	return l.addToRegister(ctx, markerKeys, Erasure{Deleted: now})
}

func (l *Ledger) addToRegister(ctx context.Context, markerKeys []string, news Erasure) error {
	if len(markerKeys) == 0 {
		return nil
	}
	erasures := map[string]Erasure{}
	for _, key := range markerKeys {
		erasures[key] = news
	}
	err := l.updateObject(ctx, registerKey, func(content []byte) ([]byte, error) {
		r, err := currentRegister(content)
		if err != nil || !r.unite(erasures) {
			return nil, err
		}
		return encode(r)
	})
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, key := range markerKeys {
		l.registered[key] = true
	}
	return nil
}

// registerCauses sees to it that no day counts for a marker that the register lacks.
func (l *Ledger) registerCauses(ctx context.Context, runs []run) error {
	var keys []string
	l.mu.Lock()
	for _, r := range runs {
		if key, isMarker := r.Cause.markerKey(); isMarker && !l.registered[key] {
			keys = append(keys, key)
		}
	}
	l.mu.Unlock()
	return l.Register(ctx, keys)
}

// registerKeeper is the keeper of the register.
type registerKeeper struct {
	counted  map[string]Erasure // the markers for which some day counts
	copies   register
	hasSound bool
}

func newRegisterKeeper(snapshot *Snapshot) *registerKeeper {
	k := &registerKeeper{counted: map[string]Erasure{}, copies: register{Erasures: map[string]Erasure{}}}
	for _, record := range snapshot.Days {
		for cause := range record.Removed {
			if key, isMarker := cause.markerKey(); isMarker {
				k.counted[key] = Erasure{}
			}
		}
	}
	return k
}

func (k *registerKeeper) isWhole(content []byte) (bool, error) {
	r, err := currentRegister(content)
	return err == nil && !r.Lost && !r.unite(k.counted), err
}

func (k *registerKeeper) gather(content []byte) error {
	r, err := currentRegister(content)
	if err != nil {
		return err
	}
	k.copies.unite(r.Erasures)
	k.hasSound = k.hasSound || !r.Lost
	return nil
}

func (k *registerKeeper) mend(content []byte) ([]byte, error) {
	r, err := currentRegister(content)
	if err != nil {
		return nil, err
	}
	recovered := r.Lost && k.hasSound
	grownByCopies := r.unite(k.copies.Erasures)
	grownByDays := r.unite(k.counted)
	if recovered {
		r.Lost = false
	} else if !grownByCopies && !grownByDays {
		return nil, nil
	}
	return encode(r)
}

func (k *registerKeeper) accept(content []byte) ([]byte, error) {
	r, err := currentRegister(content)
	if err != nil || !r.unite(k.counted) && !r.Lost {
		return nil, err
	}
	r.Lost = false
	return encode(r)
}
