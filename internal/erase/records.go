package erase

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/marker"
	"ttlarchive/internal/format"
	"ttlarchive/internal/job"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
)

// records sweeps the failure bucket, if there is one, and the quarantine.
func (s *sweep) records(ctx context.Context, failures store.Store, report *Report) error {
	parsed, err := s.archive.Manifest.Parse()
	if err != nil {
		return err
	}
	phaseOf := func(place recordPlace) job.Phase[Report] {
		step := func(ctx context.Context, report *Report) error { return s.sweepPlace(ctx, place, parsed, report) }
		return job.Phase[Report]{Name: place.name, Step: step}
	}
	var places []job.Phase[Report]
	if failures != nil {
		places = append(places, phaseOf(failurePlace(s.archive, failures)))
	}
	places = append(places, phaseOf(quarantinePlace(s.archive)))
	*report, err = job.Run(ctx, job.Job[Report]{
		Archive: s.archive, Phases: s.inPasses(places...), Start: *report, Preview: !s.remover.isReal(),
	})
	return err
}

// sweepPlace sweeps a place's objects, and then its noncurrent versions.
func (s *sweep) sweepPlace(ctx context.Context, place recordPlace, parsed *settings.Settings, report *Report) error {
	erasures, err := s.markers(ctx)
	if err != nil || erasures.Empty() && s.asked == nil {
		return err
	}
	s.firstPass = report.Pass == 0
	p := &placeSweep{sweep: s, place: place, settings: parsed, erasures: erasures, report: report}
	// The settings say which attributes are a record's keys.
	p.checks = erasures.ChecksOf(place.name, fmt.Sprintf("%q %s", parsed.Text, place.store.URL("")))
	p.listed = map[format.Day][]string{}
	if err := p.each(ctx, place.store, p.sweepObject); err != nil {
		return err
	}
	if err := p.each(ctx, store.VersionsOf(place.store), p.sweepVersion); err != nil {
		return err
	}
	p.checks.RetainNames(format.Days{}, p.listed)
	return nil
}

// placeSweep is the work on one recordPlace.
type placeSweep struct {
	*sweep
	place    recordPlace
	settings *settings.Settings
	erasures *archive.Erasures
	checks   archive.Checks
	listed   map[format.Day][]string

	mu     sync.Mutex
	report *Report
}

// testedObject is an object whose records have been tested.
type testedObject struct {
	store.Object
	*search
	tester *recordTester
	rest   *remainder
	// unparsed says why the object could not be read to its end.
	unparsed error
}

func (p *placeSweep) searchOf(object store.Object) *search {
	// A failure object's name does not fix its content, so the size is part of it here.
	return p.search(p.erasures, p.checks, dayOfRecords(object.Key), fmt.Sprintf("%s %d", object.Key, object.Size))
}

func dayOfRecords(key string) format.Day {
	// An undated object may hold records of any day, whose times an earlier release could not read.
	day, dated := format.DayOfKey(key)
	if dated && day != format.Undated && strings.HasPrefix(key, format.QuarantinePrefix) {
		return day
	}
	return anyDay
}

// each tests the objects that are due, many at a time. If one is gone, another
// erasure may have stored its rest, so the place is listed again.
func (p *placeSweep) each(ctx context.Context, in store.Store, use func(context.Context, *testedObject) error) error {
	tried := map[store.Object]bool{}
	for {
		due, err := p.listDue(ctx, in, tried)
		if err != nil {
			return err
		}
		found := 0
		err = store.ReadEach(ctx, in, due, func(ctx context.Context, content store.Content) error {
			p.count(func(*Report) { found++ })
			object, err := p.testObject(ctx, content)
			if err != nil {
				return err
			}
			return use(ctx, object)
		})
		if err != nil || found == len(due) {
			return err
		}
	}
}

func (p *placeSweep) listDue(
	ctx context.Context, in store.Store, tried map[store.Object]bool,
) (due []store.Object, _ error) {
	var objects []store.Object
	var days []format.Day
	for object, err := range in.List(ctx, p.place.prefix) {
		if err != nil {
			return nil, err
		}
		objects = append(objects, object)
		days = append(days, dayOfRecords(object.Key))
	}
	if err := p.erasures.Load(ctx, days...); err != nil {
		return nil, err
	}
	for _, object := range objects {
		found := p.searchOf(object)
		p.listed[found.day] = append(p.listed[found.day], found.name)
		if !tried[object] && found.isDue() {
			tried[object] = true
			due = append(due, object)
		}
	}
	return due, nil
}

func (p *placeSweep) testObject(ctx context.Context, content store.Content) (*testedObject, error) {
	if content.Err != nil && !errors.Is(content.Err, store.ErrUnreadable) {
		return nil, content.Err
	}
	object := &testedObject{Object: content.Object, search: p.searchOf(content.Object), unparsed: content.Err}
	object.tester = newRecordTester(p.settings, object.search)
	if object.unparsed == nil {
		key, _ := store.SplitVersionKey(content.Key)
		object.tester.inVersion = key != content.Key
		object.rest, object.unparsed = p.place.split(ctx, key, content.Bytes, object.tester)
	}
	return object, object.tester.err
}

// count changes the report, from any goroutine.
func (p *placeSweep) count(change func(*Report)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change(p.report)
}

// sweepObject stores an object again without its erased records, and then deletes it.
func (p *placeSweep) sweepObject(ctx context.Context, object *testedObject) error {
	if object.unparsed != nil { // writing it again would lose what could not be read
		problem := &store.Problem{URL: p.place.store.URL(object.Key), Cause: object.unparsed}
		p.count(func(r *Report) { r.Unparsed = append(r.Unparsed, problem) })
		return nil
	}
	if object.all.Changed() == 0 {
		return p.keep(ctx, object)
	}
	if err := p.remove(ctx, p.place.store, object); err != nil {
		return err
	}
	if object.own.Changed() > 0 {
		p.count(func(r *Report) { p.place.count(&r.Receipt, object.own.Changed()) })
	}
	return nil
}

// sweepVersion deletes a noncurrent version that holds an erased record.
func (p *placeSweep) sweepVersion(ctx context.Context, version *testedObject) error {
	versions := store.VersionsOf(p.place.store)
	notOurs := errors.Is(version.unparsed, errNoFailureObject) || errors.Is(version.unparsed, errOtherTable)
	if notOurs {
		version.all = marker.Tally{}
		version.own = marker.Tally{}
	}
	version.own.Mentions = 0 // a current object or a row has the same record
	var err error
	switch key, _ := store.SplitVersionKey(version.Key); {
	case version.all.Changed() > 0:
		if !p.remover.isReal() { // its object has the same records
			version.own = marker.Tally{}
		}
		if err = p.remove(ctx, versions, version); err == nil {
			p.count(func(r *Report) { r.Versions++ })
		}
	case version.unparsed != nil && p.place.ours(key):
		err = &store.Problem{URL: versions.URL(version.Key), Cause: version.unparsed}
	default:
		version.own = asCopies(version.own)
		err = p.keep(ctx, version)
	}
	if problem, refused := errors.AsType[*store.Problem](err); refused {
		p.count(func(r *Report) { r.Problems = append(r.Problems, problem) })
		return nil
	}
	return err
}

func (p *placeSweep) keep(ctx context.Context, object *testedObject) error {
	buried, err := object.pass(ctx)
	p.count(func(r *Report) { r.Add(Report{Removed: buried}) })
	p.leave(object, object.own)
	return err
}

func (p *placeSweep) remove(ctx context.Context, from store.Store, object *testedObject) error {
	if err := p.remover.replaceRecords(ctx, from, object); err != nil {
		return err
	}
	p.count(func(r *Report) {
		r.Add(Report{Removed: true, Unchecked: object.rest != nil || object.tester.moved != nil})
	})
	if p.remover.isReal() { // the next pass counts what stays in the rest
		p.leave(object, marker.Tally{})
	} else {
		p.leave(object, object.own)
	}
	return nil
}

func (p *placeSweep) leave(object *testedObject, tally marker.Tally) {
	left := Report{Waiting: object.waiting}
	left.leave(p.place.name+" "+object.name, tally)
	p.count(func(r *Report) { r.Add(left) })
}
