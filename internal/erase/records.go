package erase

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/marker"
	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
)

// recordPlace is where stream records wait to be replayed, a batch to an object.
type recordPlace struct {
	name   string
	store  store.Store
	prefix string
	// ours reports whether a key is named like one of the place's objects.
	ours func(key string) bool
	// split parts an object's erased records from the rest, which is nil if there are none. Its
	// error says why the object could not be read to its end.
	split func(ctx context.Context, key string, content []byte, tester *recordTester) (*remainder, error)
	// count adds an object that held erased records to the receipt.
	count func(r *Receipt, records int64)
}

// remainder is an object of the records that stay of another.
type remainder struct {
	key     string
	content []byte
}

// sweepRecords sweeps the failure bucket, if there is one, and the quarantine.
func (s *sweeper) sweepRecords(ctx context.Context, failures store.Store) error {
	if failures != nil {
		if err := s.sweepPlace(ctx, s.failurePlace(failures)); err != nil {
			return err
		}
	}
	return s.sweepPlace(ctx, s.quarantinePlace())
}

// sweepPlace sweeps a place's objects, and then its noncurrent versions.
func (s *sweeper) sweepPlace(ctx context.Context, place recordPlace) error {
	// The settings say which attributes are a record's keys.
	scope := fmt.Sprintf("%q %s", s.settings.Text, place.store.URL(""))
	checked, err := s.archive.OpenChecked(ctx, s.erasures.Set, place.name, scope)
	if err != nil {
		return err
	}
	sweep := &placeSweep{sweeper: s, place: place, checked: checked, listed: map[string]bool{}}
	if err := sweep.each(ctx, place.store, sweep.sweepObject); err != nil {
		return err
	}
	if err := sweep.each(ctx, store.VersionsOf(place.store), sweep.sweepVersion); err != nil {
		return err
	}
	if !s.dryRun {
		checked.DeleteFunc(func(name string) bool { return !sweep.listed[name] })
	}
	return nil
}

// placeSweep is the work on one recordPlace.
type placeSweep struct {
	*sweeper
	place   recordPlace
	checked *archive.Progress[marker.Checked]
	listed  map[string]bool // by target name
}

// testedObject is an object whose records have been tested.
type testedObject struct {
	target
	store.Object
	tester *recordTester
	rest   *remainder
	// unparsed says why the object could not be read to its end.
	unparsed error
}

func (p *placeSweep) target(object store.Object) target {
	// A failure object's name does not fix its content, so the size is part of it here.
	name := fmt.Sprintf("%s %d", object.Key, object.Size)
	t := target{id: p.place.store.URL("") + " " + name, checked: p.checked, name: name}
	// An undated object may hold records of any day, whose times an earlier release could not read.
	day, dated := format.DayOfKey(object.Key)
	if dated && day != format.Undated && strings.HasPrefix(object.Key, format.QuarantinePrefix) {
		t.days = format.OneDay(day)
	}
	return t
}

// each tests the objects that have not been looked into, many at a time. If one
// is gone, another erasure may have stored its rest, so the place is listed again.
func (p *placeSweep) each(ctx context.Context, in store.Store, use func(context.Context, testedObject) error) error {
	tried := map[store.Object]bool{}
	for {
		var due []store.Object
		for object, err := range in.List(ctx, p.place.prefix) {
			if err != nil {
				return err
			}
			t := p.target(object)
			p.listed[t.name] = true
			if !tried[object] && !p.isDone(t) {
				tried[object] = true
				due = append(due, object)
			}
		}
		found, err := p.testAll(ctx, in, due, use)
		if err != nil || found == len(due) {
			return err
		}
	}
}

// testAll returns how many of the objects were still there.
func (p *placeSweep) testAll(
	ctx context.Context, in store.Store, objects []store.Object, use func(context.Context, testedObject) error,
) (int, error) {
	var found atomic.Int64
	err := store.ReadEach(ctx, in, objects, func(ctx context.Context, content store.Content) error {
		found.Add(1)
		if content.Err != nil && !errors.Is(content.Err, store.ErrUnreadable) {
			return content.Err
		}
		object := testedObject{target: p.target(content.Object), Object: content.Object, unparsed: content.Err}
		test, _ := p.search.test(object.target)
		object.tester = newRecordTester(p.settings, test)
		if object.unparsed == nil {
			key, _ := store.SplitVersionKey(content.Key)
			object.rest, object.unparsed = p.place.split(ctx, key, content.Bytes, object.tester)
		}
		if object.tester.err != nil {
			return object.tester.err
		}
		return use(ctx, object)
	})
	return int(found.Load()), err
}

// sweepObject stores an object again without its erased records, and then deletes it.
func (p *placeSweep) sweepObject(ctx context.Context, object testedObject) error {
	tally := object.tester.tally
	if object.unparsed != nil { // writing it again would lose what could not be read
		p.unparsed.Store(true)
		if !p.routine {
			p.report(&store.Problem{URL: p.place.store.URL(object.Key), Cause: object.unparsed})
		}
		return nil
	}
	if tally.Erased == 0 {
		p.remember(object.target, p.finding(object.target, tally))
		p.markDone(object.target, tally)
		return nil
	}
	if object.rest != nil && !p.dryRun {
		if err := p.place.store.Create(ctx, object.rest.key, bytes.NewReader(object.rest.content)); err != nil {
			return err
		}
		p.count(func(*Receipt) { p.wroteRecords = true })
	}
	if err := p.delete(ctx, p.place.store, object); err != nil {
		return err
	}
	p.markDone(object.target, tally)
	p.count(func(r *Receipt) { p.place.count(r, tally.Erased) })
	return nil
}

// delete deletes an object whose other records are stored.
func (p *placeSweep) delete(ctx context.Context, from store.Store, object testedObject) error {
	if p.dryRun {
		return nil
	}
	dropped := archive.Dropped{Tombstones: &object.tester.tombstones, Removals: &object.tester.removals}
	return p.archive.DeleteRecords(ctx, from, object.Key, dropped)
}

// sweepVersion deletes a noncurrent version that holds an erased record. Its other records stay, as a version.
func (p *placeSweep) sweepVersion(ctx context.Context, version testedObject) error {
	versions := store.VersionsOf(p.place.store)
	notOurs := errors.Is(version.unparsed, errNoFailureObject) || errors.Is(version.unparsed, errOtherTable)
	if version.tester.tally.Erased == 0 || notOurs {
		key, _ := store.SplitVersionKey(version.Key)
		if version.unparsed != nil && p.place.ours(key) {
			p.report(&store.Problem{URL: versions.URL(version.Key), Cause: version.unparsed})
			return nil
		}
		tally := version.tester.tally
		if notOurs {
			tally = marker.Tally{}
		}
		p.remember(version.target, p.finding(version.target, tally))
		p.markDone(version.target, tally)
		return nil
	}
	if rest := version.rest; rest != nil && !p.dryRun {
		if _, err := versions.Keep(ctx, rest.key, bytes.NewReader(rest.content), version.Object); err != nil {
			return err
		}
	}
	err := p.delete(ctx, versions, version)
	if problem, refused := errors.AsType[*store.Problem](err); refused {
		p.report(problem)
		return nil
	}
	if err != nil {
		return err
	}
	tally := version.tester.tally // what could not be tested is in the rest
	if p.dryRun {
		tally = marker.Tally{Erased: tally.Erased}
	}
	p.markDone(version.target, tally)
	p.count(func(r *Receipt) { r.Versions++ })
	return nil
}
