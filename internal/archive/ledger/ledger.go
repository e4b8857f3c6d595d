// Package ledger keeps the record of which merged files an archive must have,
// and of the rows that were taken out on purpose.
//
// It guards against loss, and not against a writer who means harm. Readers of
// rows do not need it. Each of its objects changes only by compare-and-swap.
package ledger

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"

	"golang.org/x/sync/semaphore"

	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
)

// version is the format that brought the ledger.
const version = 2

// Ledger is one archive's ledger. It may be used concurrently.
type Ledger struct {
	// store confirms that an object is missing, since that would be taken for a loss. unconfirmed
	// spares that request, for the objects that a sound ledger often lacks.
	store, unconfirmed store.Store
	// decoding bounds the parts that are decoded at a time. One can hold 10,000 files.
	decoding   *semaphore.Weighted
	omitCounts atomic.Bool

	mu      sync.Mutex
	root    *root                                  // as last read, or nil
	cached  map[string]*month                      // by key, as last read or written
	unnamed map[format.Day]bool                    // the days that the root has yet to name
	writers map[string]*store.GroupCommit[*update] // by key
	// registered holds the keys of the markers that this process has put in the register.
	registered map[string]bool
}

// root is ledger/root.json. It names every day that a month's part has held, so
// that a lost part is noticed. A day is named after its part has it.
type root struct {
	Format  int          `json:"format"`
	Created time.Time    `json:"created"`
	Days    []format.Day `json:"days"`
	// Lost means that an earlier root is gone, so that this one may lack days.
	Lost bool `json:"lost,omitzero"`
	// LossesAccepted holds the times at which that was accepted.
	LossesAccepted []time.Time `json:"losses_accepted,omitempty"`
	// Strays are the keys of objects that are not the ledger's, and were accepted where they lie.
	Strays []string `json:"strays,omitempty"`
}

func (r *root) names(day format.Day) bool {
	_, named := slices.BinarySearch(r.Days, day)
	return named
}

func (r *root) namesPart(key string) bool {
	_, named := slices.BinarySearchFunc(r.Days, key, comparePart)
	return named
}

// daysOf returns the days that the root names of one part.
func (r *root) daysOf(key string) []format.Day {
	first, _ := slices.BinarySearchFunc(r.Days, key, comparePart)
	end, _ := slices.BinarySearchFunc(r.Days, key+"\x00", comparePart)
	return r.Days[first:end]
}

func comparePart(day format.Day, key string) int { return strings.Compare(PartKey(day), key) }

// Open returns the ledger in a store. It reads nothing yet.
func Open(s store.Store) *Ledger {
	return &Ledger{
		store:       store.Confirming(s),
		unconfirmed: s,
		decoding:    semaphore.NewWeighted(partsDecoded),
		cached:      map[string]*month{},
		unnamed:     map[format.Day]bool{},
		writers:     map[string]*store.GroupCommit[*update]{},
		registered:  map[string]bool{},
	}
}

// None returns the ledger of an archive that has none: it is empty, and its changes stay in memory.
func None() *Ledger {
	nowhere := store.Overlay(store.NoVersions{})
	_ = Create(context.Background(), nowhere) // memory does not fail
	return Open(nowhere)
}

// Exists reports whether a store has a ledger's root, or has had one.
func Exists(ctx context.Context, s store.Store) (bool, error) {
	_, _, err := store.Confirming(s).Get(ctx, format.LedgerRootKey)
	if errors.Is(err, store.ErrNotFound) {
		return wasDeleted(ctx, s)
	}
	return err == nil, err
}

// wasDeleted tells an emptied bucket from a new one, by a version of the root.
// A new archive can be started without the right to list versions.
func wasDeleted(ctx context.Context, s store.Store) (bool, error) {
	versions, err := store.Collect(s.Noncurrent().List(ctx, format.LedgerRootKey))
	if store.IsDenied(err) {
		return false, nil
	}
	return len(versions) > 0, err
}

// Create stores an empty ledger, unless there is one. If there has been one, its root counts as lost.
func Create(ctx context.Context, s store.Store) error {
	return store.Update(ctx, s, format.LedgerRootKey, func(content []byte) ([]byte, error) {
		if content != nil {
			return nil, nil
		}
		lost, err := wasDeleted(ctx, s)
		if err != nil {
			return nil, err
		}
		return encode(root{Format: version, Created: time.Now().UTC(), Lost: lost})
	})
}

func encode[T any](object T) ([]byte, error) { return json.Marshal(object, json.Deterministic(true)) }

// errDamaged is the error of an object that is not what this package writes.
var errDamaged = errors.New("this part of the ledger is damaged")

// decode returns errDamaged, or a *format.NewerError.
func decode[T any](content []byte, object *T) error {
	var header struct {
		Format int `json:"format"`
	}
	if json.Unmarshal(content, &header) != nil || header.Format < version {
		return errDamaged
	}
	if err := format.CheckVersion(header.Format); err != nil {
		return err
	}
	if json.Unmarshal(content, object) != nil {
		return errDamaged
	}
	return nil
}

// decodeRoot gives a root that is missing or damaged as an empty one that is Lost.
func (l *Ledger) decodeRoot(content []byte) (*root, error) {
	r := new(root)
	err := decode(content, r)
	if errors.Is(err, errDamaged) {
		return &root{Format: version, Created: time.Now().UTC(), Lost: true}, nil
	}
	if err != nil {
		return nil, l.readError(format.LedgerRootKey, err)
	}
	return r, nil
}

// readError names the object that could not be decoded. It is nil if err is.
func (l *Ledger) readError(key string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("read %s: %w", l.store.URL(key), err)
}

// get returns an object's content, which is nil if it is missing.
func get(ctx context.Context, s store.Store, key string) ([]byte, error) {
	content, _, err := s.Get(ctx, key)
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil
	}
	return content, err
}

func (l *Ledger) readRoot(ctx context.Context) (*root, error) {
	content, err := get(ctx, l.store, format.LedgerRootKey)
	if err != nil {
		return nil, err
	}
	r, err := l.decodeRoot(content)
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.root = r
	return r, nil
}

func (l *Ledger) cachedRoot(ctx context.Context) (*root, error) {
	l.mu.Lock()
	r := l.root
	l.mu.Unlock()
	if r != nil {
		return r, nil
	}
	return l.readRoot(ctx)
}

func (l *Ledger) updateRoot(ctx context.Context, change func(*root)) error {
	var r *root
	err := store.Update(ctx, l.store, format.LedgerRootKey, func(content []byte) (_ []byte, err error) {
		r, err = l.decodeRoot(content)
		if err != nil {
			return nil, err
		}
		change(r)
		slices.Sort(r.Strays)
		r.Strays = slices.Compact(r.Strays)
		slices.Sort(r.Days)
		r.Days = slices.Compact(r.Days)
		after, err := encode(r)
		if bytes.Equal(content, after) {
			return nil, err
		}
		return after, err
	})
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.root = r
	return nil
}

// Flush names in the root the days that this process has found it to lack. It is
// kept apart from Update, so that a job over many days writes the root only now and then.
func (l *Ledger) Flush(ctx context.Context) error {
	l.mu.Lock()
	days := slices.Collect(maps.Keys(l.unnamed))
	l.mu.Unlock()
	if len(days) == 0 {
		return nil
	}
	if err := l.updateRoot(ctx, func(r *root) { r.Days = append(r.Days, days...) }); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, day := range days {
		delete(l.unnamed, day)
	}
	return nil
}

// AcceptLostRoot records that the earlier root will not come back.
func (l *Ledger) AcceptLostRoot(ctx context.Context, now time.Time) error {
	return l.updateRoot(ctx, func(r *root) {
		if r.Lost {
			r.Lost = false
			r.LossesAccepted = append(r.LossesAccepted, now)
		}
	})
}

// Recent is Cached, but reads the day if this process has not seen its month yet.
func (l *Ledger) Recent(ctx context.Context, day format.Day) (*Day, error) {
	if l.cachedMonth(PartKey(day)) == nil {
		return l.ReadDay(ctx, day)
	}
	return l.Cached(day), nil
}

// Cached returns a day as this process last saw it, which may be out of date.
// The caller must not change it.
func (l *Ledger) Cached(day format.Day) *Day {
	if m := l.cachedMonth(PartKey(day)); m != nil && m.Days[day] != nil {
		return m.Days[day]
	}
	return new(Day)
}
