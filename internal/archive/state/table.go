package state

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"ttlarchive/internal/format"
)

// Table is one job's entries in a Cache, each under a day and a key.
type Table[T any] struct {
	cache       *Cache
	name, scope string
}

// NewTable returns a table. The scope is all that its entries depend on, besides
// their keys. Entries that were stored under another scope count as absent.
func NewTable[T any](c *Cache, name, scope string) Table[T] {
	return Table[T]{cache: c, name: name, scope: short(c.salt + scope)}
}

// short stands in for a key, since a month can have entries for 100,000 objects.
func short(key string) string {
	sum := sha256.Sum256([]byte(key))
	return base64.RawURLEncoding.EncodeToString(sum[:12])
}

// entries returns those of a day. The caller holds the cache's lock.
func (t Table[T]) entries(day format.Day) map[string]string {
	stored := t.cache.objects[keyOf(day)][t.name]
	if stored == nil || stored.scope != t.scope {
		return nil
	}
	return stored.days[dayNumber(day)]
}

// Get returns an entry.
func (t Table[T]) Get(day format.Day, key string) (entry T, found bool) {
	key = short(key)
	t.cache.mu.Lock()
	value := t.entries(day)[key]
	t.cache.mu.Unlock()
	if value == "" || json.Unmarshal([]byte(value), &entry) != nil {
		return *new(T), false
	}
	return entry, true
}

// Set records a piece of work.
func (t Table[T]) Set(day format.Day, key string, entry T) {
	value, err := json.Marshal(entry, json.Deterministic(true))
	if err == nil { // or else the work is done again
		t.cache.Apply(t.change(day, short(key), string(value)))
	}
}

// Delete forgets an entry.
func (t Table[T]) Delete(day format.Day, key string) { t.cache.Apply(t.change(day, short(key), "")) }

func (t Table[T]) change(day format.Day, shortKey, value string) Change {
	return Change{slot: slot{Table: t.name, Day: dayNumber(day), Key: shortKey}, Scope: t.scope, Value: value}
}

// Retain forgets the loaded entries of some days, but for those with some keys.
func (t Table[T]) Retain(days format.Days, keys map[format.Day][]string) {
	t.cache.mu.Lock()
	defer t.cache.mu.Unlock()
	for _, o := range t.cache.objects {
		stored := o[t.name]
		if stored == nil {
			continue
		}
		for day, entries := range stored.days {
			if !days.Contain(format.Day(day)) {
				continue
			}
			stale := maps.Clone(entries)
			for _, key := range keys[format.Day(day)] {
				delete(stale, short(key))
			}
			for key := range stale {
				t.cache.apply(Change{slot: slot{Table: t.name, Day: day, Key: key}, Scope: stored.scope})
			}
		}
	}
}

// Clear forgets the entries of all days.
func (t Table[T]) Clear(ctx context.Context) error {
	if err := t.cache.loadStored(ctx); err != nil {
		return err
	}
	t.Retain(format.Days{}, nil)
	return nil
}

// object is one object of the cache: its tables, by name.
type object map[string]*table

type table struct {
	scope string
	days  map[dayNumber]map[string]string
}

// apply reports whether a change has made a difference.
func (o object) apply(change Change) bool {
	t := o[change.Table]
	if t == nil || t.scope != change.Scope {
		if change.Value == "" {
			return false
		}
		t = &table{scope: change.Scope, days: map[dayNumber]map[string]string{}}
		o[change.Table] = t
	}
	if t.days[change.Day][change.Key] == change.Value {
		return false
	}
	if change.Value != "" {
		if t.days[change.Day] == nil {
			t.days[change.Day] = map[string]string{}
		}
		t.days[change.Day][change.Key] = change.Value
		return true
	}
	delete(t.days[change.Day], change.Key)
	if len(t.days[change.Day]) == 0 {
		delete(t.days, change.Day)
	}
	if len(t.days) == 0 {
		delete(o, change.Table)
	}
	return true
}

// storedObject has each value once, with all the keys that have it.
type storedObject struct {
	Format int           `json:"format"`
	Groups []storedGroup `json:"groups"`
}

type storedGroup struct {
	Table string         `json:"table"`
	Scope string         `json:"scope"`
	Day   dayNumber      `json:"day"`
	Value jsontext.Value `json:"value"`
	Keys  []string       `json:"keys"`
}

// decode gives an empty object for one that is missing, damaged or of another release.
func decode(content []byte) object {
	o := object{}
	var stored storedObject
	if json.Unmarshal(content, &stored) != nil || stored.Format != format.StateVersion {
		return o
	}
	for _, g := range stored.Groups {
		value := string(g.Value)
		for _, key := range g.Keys {
			o.apply(Change{slot: slot{Table: g.Table, Day: g.Day, Key: key}, Scope: g.Scope, Value: value})
		}
	}
	return o
}

func (o object) encode() ([]byte, error) {
	stored := storedObject{Format: format.StateVersion}
	for _, name := range slices.Sorted(maps.Keys(o)) {
		t := o[name]
		for _, day := range slices.Sorted(maps.Keys(t.days)) {
			keys := map[string][]string{}
			for key, value := range t.days[day] {
				keys[value] = append(keys[value], key)
			}
			for _, value := range slices.Sorted(maps.Keys(keys)) {
				slices.Sort(keys[value])
				stored.Groups = append(stored.Groups, storedGroup{
					Table: name, Scope: t.scope, Day: day, Value: jsontext.Value(value), Keys: keys[value],
				})
			}
		}
	}
	return json.Marshal(stored)
}
