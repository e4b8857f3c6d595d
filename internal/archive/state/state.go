// Package state is the cache under state/: what jobs have done, so that they need not do it again.
//
// It never changes an answer. Whatever lies there may be missing, stale or another archive's, and
// then work is done again. There is one object for each month of days, and one for all that belongs
// to no day. Several processes may write at once, and their changes merge.
//
//	state/days/2026-12.json   what was done on that month's days, such as the markers that each file has passed
//	state/maintainer.json     what belongs to no day, such as the recent runs that saw a fault
//
// Other packages keep state/markers.json (marker), state/keys/ (keyindex) and state/jobs/ (stepfn).
// Once a day, the maintainer deletes any other object that lies directly under state/.
package state

import (
	"context"
	"errors"
	"maps"
	"math"
	"path"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
)

// NoDay is the day of an entry that belongs to none. It lies in the maintainer's object.
const NoDay format.Day = math.MinInt32

// DayOf returns the day under which the entries about an object belong.
func DayOf(key string) format.Day {
	if day, dated := format.DayOfKey(key); dated {
		return day
	}
	return NoDay
}

const monthPrefix = format.StatePrefix + "days/"

// objectsInFlight bounds the requests of a Load or a Save.
const objectsInFlight = 64

func keyOf(day format.Day) string {
	if day == NoDay {
		return format.StateKey
	}
	return monthPrefix + day.Start().Format("2006-01") + ".json"
}

// Cache is one archive's state, as far as it has been loaded. It may be used concurrently.
type Cache struct {
	store store.Store
	salt  string

	mu      sync.Mutex
	objects map[string]object
	loaded  map[string]bool
	unsaved map[slot]Change
	writes  int64
}

// Change sets or deletes one entry. A worker hands its changes to whoever saves them.
type Change struct {
	slot
	Scope string `json:"scope"`
	// Value is JSON, or empty to delete the entry.
	Value string `json:"value,omitempty"`
}

type slot struct {
	Table string    `json:"table"`
	Day   dayNumber `json:"day"`
	Key   string    `json:"key"`
}

// dayNumber is a format.Day that is stored as a number, since NoDay has no date.
type dayNumber int32

// New returns the cache in a store. The salt tells this archive's entries from another's.
func New(s store.Store, salt string) *Cache {
	return &Cache{
		store:   s,
		salt:    salt,
		objects: map[string]object{},
		loaded:  map[string]bool{},
		unsaved: map[slot]Change{},
	}
}

// Load reads the objects that hold some days, unless it has already. Until then their entries count as absent.
func (c *Cache) Load(ctx context.Context, days ...format.Day) error {
	keys := make([]string, len(days))
	for i, day := range days {
		keys[i] = keyOf(day)
	}
	return c.loadKeys(ctx, keys)
}

// loadStored reads all the objects.
func (c *Cache) loadStored(ctx context.Context) error {
	keys := []string{keyOf(NoDay)}
	for object, err := range c.store.List(ctx, monthPrefix) {
		if err != nil {
			return err
		}
		keys = append(keys, object.Key)
	}
	return c.loadKeys(ctx, keys)
}

func (c *Cache) loadKeys(ctx context.Context, keys []string) error {
	due := map[string]bool{}
	c.mu.Lock()
	for _, key := range keys {
		if !c.loaded[key] {
			due[key] = true
		}
	}
	c.mu.Unlock()
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(objectsInFlight)
	for key := range due {
		group.Go(func() error { return c.load(ctx, key) })
	}
	return group.Wait()
}

func (c *Cache) load(ctx context.Context, key string) error {
	content, _, err := c.store.Get(ctx, key)
	if err != nil && !errors.Is(err, store.ErrNotFound) && !errors.Is(err, store.ErrUnreadable) {
		return err
	}
	stored := decode(content)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.loaded[key] {
		return nil
	}
	for name, newer := range c.objects[key] {
		for day, entries := range newer.days {
			for entry, value := range entries {
				stored.apply(Change{slot: slot{Table: name, Day: day, Key: entry}, Scope: newer.scope, Value: value})
			}
		}
	}
	for _, change := range c.unsaved { // a delete has left no entry to take over
		if change.Value == "" {
			stored.apply(change)
		}
	}
	c.objects[key] = stored
	c.loaded[key] = true
	return nil
}

// Apply makes changes, as if this process had set them.
func (c *Cache) Apply(changes ...Change) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, change := range changes {
		c.apply(change)
	}
}

func (c *Cache) apply(change Change) {
	key := keyOf(format.Day(change.Day))
	if c.objects[key] == nil {
		c.objects[key] = object{}
	}
	if changed := c.objects[key].apply(change); !changed && (c.loaded[key] || change.Value != "") {
		return
	}
	c.unsaved[change.slot] = change
	if change.Value != "" {
		c.writes++
	}
}

// Writes counts the entries that have been set.
func (c *Cache) Writes() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.writes
}

// TakeUnsaved returns the changes since the last save, and leaves it to the caller to see them saved.
func (c *Cache) TakeUnsaved() []Change {
	c.mu.Lock()
	defer c.mu.Unlock()
	changes := slices.Collect(maps.Values(c.unsaved))
	clear(c.unsaved)
	return changes
}

// Save merges the changes into the stored objects. Those that fail are tried again by the next Save.
func (c *Cache) Save(ctx context.Context) error {
	byObject := map[string][]Change{}
	for _, change := range c.TakeUnsaved() {
		key := keyOf(format.Day(change.Day))
		byObject[key] = append(byObject[key], change)
	}
	var group errgroup.Group
	group.SetLimit(objectsInFlight)
	for key, changes := range byObject {
		group.Go(func() error {
			err := c.save(ctx, key, changes)
			if err != nil {
				c.putBack(changes)
			}
			return err
		})
	}
	return group.Wait()
}

func (c *Cache) save(ctx context.Context, key string, changes []Change) error {
	isEmptied := false
	err := store.Update(ctx, c.store, key, func(content []byte) ([]byte, error) {
		stored := decode(content)
		changed := false
		for _, change := range changes {
			changed = stored.apply(change) || changed
		}
		isEmptied = changed && len(stored) == 0
		if !changed || isEmptied {
			return nil, nil
		}
		return stored.encode()
	})
	if err == nil && isEmptied {
		return c.store.Delete(ctx, key)
	}
	return err
}

func (c *Cache) putBack(changes []Change) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, change := range changes {
		if _, newer := c.unsaved[change.slot]; !newer {
			c.unsaved[change.slot] = change
		}
	}
}

// Tidy deletes the objects of the months that hold none of some days, and what earlier releases kept.
// The folders of jobs are not its concern.
func (c *Cache) Tidy(ctx context.Context, days []format.Day) error {
	wanted := map[string]bool{keyOf(NoDay): true, keyOf(format.Undated): true, format.MarkerIndexKey: true}
	for _, day := range days {
		wanted[keyOf(day)] = true
	}
	var stale []string
	for object, err := range c.store.List(ctx, format.StatePrefix) {
		if err != nil {
			return err
		}
		folder, _ := path.Split(object.Key)
		if (folder == format.StatePrefix || folder == monthPrefix) && !wanted[object.Key] {
			stale = append(stale, object.Key)
		}
	}
	return c.store.Delete(ctx, stale...)
}
