package stepfn

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/compact"
	"ttlarchive/internal/erase"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/job"
	"ttlarchive/internal/maintain"
	"ttlarchive/internal/query"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
)

const (
	firstDay format.Day = 20_000
	// Every key and value of the tests' items starts with this.
	private   = "private"
	forgotten = private + "-forgotten"
	ofThem    = `"user":{"S":"` + forgotten + `"}`
	ofOthers  = `"user":{"S":"` + private + `-other"}`
	// unstorable sends a record to the quarantine.
	unstorable = `"n":{"N":"x"}`
)

func smallLimits() archive.Limits {
	limits := archive.DefaultLimits
	limits.UnitFiles = 2
	return limits
}

func openSmall(t *testing.T, in store.Store) *archive.Archive {
	t.Helper()
	a := archivetest.Open(t, in)
	a.Limits = smallLimits()
	return a
}

// player plays the state machine for the jobs of one archive.
type player struct {
	t      *testing.T
	stored store.Store
	// through, if set, gives the store that one try of a step sees.
	through func(Request) store.Store
	// beforeUnit, if set, is called before each unit, which is left out unless it returns true.
	beforeUnit func(job.Task) bool
	repeat     bool // each step is done twice
	planUnits  int

	job   folder
	units []job.Task // those that the last job has planned
}

func (p *player) handle(request Request) (reply Request, err error) {
	const tries = 3
	for range tries {
		w := &Worker{Archive: p.stored, Limits: smallLimits(), MaxPlanUnits: cmp.Or(p.planUnits, 3)}
		if p.through != nil {
			w.Archive = p.through(request)
		}
		reply, err = w.Handle(p.t.Context(), request)
		p.expectNothingPrivate("a request or its reply", asJSON(p.t, []Request{request, reply}))
		if err == nil {
			break
		}
	}
	return reply, err
}

func (p *player) expectNothingPrivate(where, text string) {
	if strings.Contains(text, private) {
		p.t.Fatalf("%s holds a key or a value: %s", where, text)
	}
}

func (p *player) expectCleanFolder() {
	for _, key := range archivetest.Keys(p.t, p.stored, p.job.prefix()) {
		content, _, err := p.stored.Get(p.t.Context(), key)
		archivetest.Must(p.t, err)
		p.expectNothingPrivate(key, key+string(content))
	}
}

// run plays a job to its end, and checks what holds for every job.
func (p *player) run(task Task) Outcome {
	t := p.t
	t.Helper()
	p.job = newFolder(time.Now())
	p.units = nil
	if task.Erase != nil {
		archivetest.Must(t, task.Erase.StorePreview(t.Context(), p.job.prefix()))
	}
	archivetest.Must(t, putJSON(t.Context(), putOnce, p.stored, p.job.task(), task))
	request := Request{Step: StepPlan, Job: string(p.job)}
	for request.Step != "" {
		if request.Round > 100 {
			t.Fatal("the job does not end")
		}
		reply, err := p.handle(request)
		archivetest.Must(t, err)
		var items []Request
		if reply.Step == StepPlan {
			items, err = getJSON[[]Request](t.Context(), p.stored, p.job.plan(request.Round))
			archivetest.Must(t, err)
		}
		if p.repeat {
			_, err := p.handle(request)
			archivetest.Must(t, err)
		}
		p.runMap(items)
		p.expectCleanFolder()
		request = reply
	}
	outcome, err := getJSON[Outcome](t.Context(), p.stored, p.job.outcome())
	archivetest.Must(t, err)
	if request.Failed != (outcome.Error != "") {
		t.Errorf("the execution has failed: %t, but the job's error is %q", request.Failed, outcome.Error)
	}
	if left := archivetest.Keys(t, p.stored, p.job.prefix()); len(left) != 1 {
		t.Errorf("the job has left %q, want only its outcome", left)
	}
	return outcome
}

func (p *player) runMap(items []Request) {
	slices.SortFunc(items, func(a, b Request) int { return b.Unit.Number - a.Unit.Number })
	for _, request := range items {
		order, err := (&Worker{Archive: p.stored}).readOrder(p.t.Context(), p.job.units(request.Round), *request.Unit)
		archivetest.Must(p.t, err)
		p.units = append(p.units, order.Task)
		if p.beforeUnit != nil && !p.beforeUnit(order.Task) {
			continue
		}
		_, _ = p.handle(request) // the Map tolerates a failure
		if p.repeat {
			_, _ = p.handle(request)
		}
	}
}

func (p *player) compact(options compact.Options) Outcome {
	p.t.Helper()
	return p.run(CompactTask(openSmall(p.t, p.stored), options))
}

func (p *player) erase(request erase.Request) (erase.Receipt, error) {
	p.t.Helper()
	h, err := erase.Begin(p.t.Context(), openSmall(p.t, p.stored), request)
	archivetest.Must(p.t, err)
	outcome := p.run(Task{Erase: h})
	if outcome.Error != "" {
		return outcome.Erase.Final(), outcome.Err()
	}
	return h.End(p.t.Context(), *outcome.Erase)
}

// failing makes the units' operations fail on the keys that start with a prefix.
func (p *player) failing(op storetest.Op, prefix string) {
	p.through = func(request Request) store.Store {
		return storetest.Hooked{Store: p.stored, Before: func(o storetest.Op, key string) error {
			isRead := op == storetest.Get && o == storetest.ReadAt
			if request.Step == StepUnit && (o == op || isRead) && strings.HasPrefix(key, prefix) {
				return errors.New("access denied")
			}
			return nil
		}}
	}
}

func asJSON[T any](t *testing.T, value T) string {
	t.Helper()
	content, err := encode(value)
	archivetest.Must(t, err)
	return string(content)
}

func deliver(t *testing.T, to store.Store, records ...string) {
	t.Helper()
	archivetest.Must(t, archivetest.Deliver(t, to, settings.Text{}, records...))
}

func expiry(day format.Day, key string, attributes ...string) string {
	return archivetest.Expiry(day, private+"-"+key, attributes...)
}

func compactHere(t *testing.T, in store.Store, options compact.Options) compact.Report {
	t.Helper()
	report, err := maintain.Compact(t.Context(), openSmall(t, in), options)
	archivetest.Must(t, err)
	return report
}

func emptyArchive(t *testing.T) *storetest.Versioned {
	stored := new(storetest.Versioned)
	archivetest.StoreSettings(t, stored, settings.Text{})
	compactHere(t, stored, compact.Options{}) // gives it a ledger
	return stored
}

// plainArchive has new files, each with a row of the forgotten user and one of another.
func plainArchive(t *testing.T, days, filesADay int) (stored *storetest.Versioned, others []string) {
	stored = emptyArchive(t)
	for day := range format.Day(days) {
		for file := range filesADay {
			key := fmt.Sprintf("%02d-%d", int(day), file)
			deliver(t, stored, expiry(firstDay+day, key, ofOthers), expiry(firstDay+day, "gone-"+key, ofThem))
			others = append(others, private+"-"+key)
		}
	}
	return stored, others
}

// randomArchive has merged and new files, versions, copies that lack the user, and quarantined records.
func randomArchive(t *testing.T, seed uint64) *storetest.Versioned {
	random := rand.New(rand.NewPCG(seed, 0))
	stored := emptyArchive(t)
	for batch := range 9 {
		var records []string
		for range 4 {
			n := random.IntN(24)
			attributes := []string{[]string{ofThem, ofOthers, ofOthers, ofOthers}[n%4]}
			if random.IntN(8) == 0 {
				attributes = append(attributes, unstorable)
			}
			records = append(records, expiry(firstDay+format.Day(n%3), fmt.Sprint(n), attributes...))
		}
		deliver(t, stored, records...)
		if batch%3 == 0 {
			archivetest.Must(t, archivetest.Deliver(t, stored, settings.Text{ExcludeAttributes: "user"}, records...))
		}
		if batch == 3 {
			compactHere(t, stored, compact.Options{})
		}
	}
	deliver(t, stored, expiry(firstDay+10, "later", ofThem))
	return stored
}

func userErasure() erase.Request {
	request := erase.Request{Moment: (firstDay + 9).Start()}
	request.Selector.Where(query.Field{Of: query.OfAttribute, Path: item.NewPath("user")}, forgotten)
	return request
}

// storedRows returns each distinct row of the data files, whatever the markers say.
func storedRows(t *testing.T, a *archive.Archive) (rows []string) {
	t.Helper()
	listing, err := a.List(t.Context(), format.Days{})
	archivetest.Must(t, err)
	whole := archive.ReadOptions{Thorough: true}
	for _, file := range listing.Files() {
		archivetest.Must(t, a.Visit(t.Context(), file, whole, func(c *query.Candidate) error {
			rows = append(rows, fmt.Sprintf("%v %s %s", file.Day, c.Row.PK, c.Row.Item))
			return nil
		}))
	}
	slices.Sort(rows)
	return slices.Compact(rows)
}

func expectSame[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if got, want := asJSON(t, got), asJSON(t, want); got != want {
		t.Errorf("%s:\n got %s\nwant %s", what, got, want)
	}
}

// unmarkedRows returns the rows that a reader would see without the markers. Which
// losing copies are still stored depends on which files were replaced together.
func unmarkedRows(t *testing.T, in store.Store) (lines []string) {
	data := new(storetest.Memory)
	for _, key := range archivetest.Keys(t, in, format.DataPrefix) {
		content, _, err := in.Get(t.Context(), key)
		archivetest.Must(t, err)
		archivetest.Must(t, overwrite(t.Context(), data, key, content))
	}
	archivetest.Must(t, archivetest.Open(t, data).Find(t.Context(), new(archive.Query), func(row *format.Row) error {
		lines = append(lines, fmt.Sprintf("%v %s %s", row.Day(), row.PK, row.Item))
		return nil
	}))
	return lines
}

func expectSameData(t *testing.T, got, want store.Store) {
	t.Helper()
	expectSame(t, "the rows", unmarkedRows(t, got), unmarkedRows(t, want))
	expectSame(t, "the quarantine",
		archivetest.Keys(t, got, format.QuarantinePrefix), archivetest.Keys(t, want, format.QuarantinePrefix))
}

func expectForgotten(t *testing.T, in store.Store) {
	t.Helper()
	a := openSmall(t, in)
	for _, row := range slices.Concat(storedRows(t, a), storedRows(t, a.Versions())) {
		if strings.Contains(row, forgotten) && !strings.Contains(row, "later") {
			t.Errorf("a file or a version still holds %s", row)
		}
	}
}
