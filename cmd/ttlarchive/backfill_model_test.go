package main

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http/httptest"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	json "github.com/go-json-experiment/json/v1"

	"ttlarchive/internal/aws/tabletest"
	"ttlarchive/internal/store/storetest"
)

const (
	backfillKeys = 60
	secondsInDay = 24 * 60 * 60
	ignoredAfter = 5 * 365 * secondsInDay // DynamoDB ignores an older TTL
)

// TestModelOfABackfill plays seeded histories of the real program beside an application that writes and deletes.
// Each update is judged as it takes effect, by the item as it then is. A history starts several processes,
// so there are a tenth as many as of the other model.
func TestModelOfABackfill(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+(*histories+9)/10; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			h := newBackfillHistory(t, seed)
			h.previewChangesNothing()
			h.backfillInAStorm()
			h.secondRunTakesTheRest()
			h.undoInAStorm()
		})
	}
}

// backfillHistory is a table, its application, and an oracle that shares no code with the product.
type backfillHistory struct {
	t      *testing.T
	dir    string
	table  *tabletest.Table
	now    int64
	source string // CreatedAt, Meta.At or ttl
	days   int64
	filter bool

	mu      sync.Mutex // taken inside the table's lock
	random  *rand.Rand
	times   map[string]int64          // the epoch second that each value stands for, if it is a time
	touched map[string]bool           // by the application
	ours    map[string]backfillUpdate // the update that gave an item its present TTL
	updates int
	undoing bool
	stormy  bool
	stopIn  int // requests until stop is called
	stop    func()
}

type backfillUpdate struct{ before, after tabletest.Item }

func newBackfillHistory(t *testing.T, seed uint64) *backfillHistory {
	h := &backfillHistory{
		t: t, dir: t.TempDir(), now: time.Now().Unix(), random: rand.New(rand.NewPCG(seed, 0)),
		times: map[string]int64{}, touched: map[string]bool{}, ours: map[string]backfillUpdate{},
	}
	h.source = []string{"CreatedAt", "ttl", "Meta.At"}[seed%3]
	h.filter = seed%2 == 0
	h.days = []int64{0, 400}[h.random.IntN(2)]
	h.table = &tabletest.Table{PageSize: 1 + h.random.IntN(4), Fault: h.fault, Updated: h.judge, Replying: h.replying}
	if h.random.IntN(2) == 0 {
		h.table.TTLAttribute = "ttl"
	}
	for i := range backfillKeys {
		h.table.Put(h.drawItem(fmt.Sprint("k", i)))
	}
	return h
}

// drawTime returns a time in one of the forms that applications write, or something that is no time.
func (h *backfillHistory) drawTime() json.RawMessage {
	daysAgo := []int64{-90, 30, 700, 3000}[h.random.IntN(4)]
	at := h.now - daysAgo*secondsInDay - h.random.Int64N(20*secondsInDay)
	var text string
	switch h.random.IntN(8) {
	case 0:
		return json.RawMessage([]string{`{"S":"soon"}`, `{"NULL":true}`, `{"BOOL":true}`}[h.random.IntN(3)])
	case 1, 2:
		text = fmt.Sprintf(`{"N":"%d"}`, at)
	case 3, 4, 5:
		text = fmt.Sprintf(`{"N":"%d000"}`, at)
	default:
		text = fmt.Sprintf(`{"S":%q}`, time.Unix(at, 0).In(time.FixedZone("", -7*3600)).Format(time.RFC3339))
	}
	h.times[text] = at
	return json.RawMessage(text)
}

// drawAttribute gives an attribute a new value, or removes it.
func (h *backfillHistory) drawAttribute(live tabletest.Item, name string) {
	switch draw := h.random.IntN(10); {
	case draw == 0, name == "ttl" && h.source != "ttl" && draw < 6:
		delete(live, name)
	case name == "ttl" && draw == 9:
		live[name] = fmt.Appendf(nil, `{"N":"%d"}`, -h.random.IntN(2))
	case name == "Type":
		live[name] = fmt.Appendf(nil, `{"S":%q}`, []string{"order", "order", "user"}[h.random.IntN(3)])
	case name == "Meta":
		live[name] = fmt.Appendf(nil, `{"M":{"At":%s}}`, h.drawTime())
	default:
		live[name] = h.drawTime()
	}
}

var backfillAttributes = []string{"ttl", "CreatedAt", "Meta", "Type", "Note"}

func (h *backfillHistory) drawItem(key string) tabletest.Item {
	drawn := tabletest.Parse(`{"PK":{"S":%q}}`, key)
	for _, name := range backfillAttributes {
		h.drawAttribute(drawn, name)
	}
	if h.random.IntN(15) == 0 {
		sign(drawn)
	}
	return drawn
}

func sign(live tabletest.Item) {
	maps.Copy(live, tabletest.Parse(`{"aws_dbe_head":{"B":"AQ=="},"aws_dbe_foot":{"B":"Ag=="}}`))
}

// application makes one write, to the key if there is one, since that is where a race is.
func (h *backfillHistory) application(key string) {
	if key == "" {
		key = fmt.Sprint("k", h.draw(backfillKeys))
	}
	h.table.Change(key, func(live tabletest.Item) tabletest.Item {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.touched[key] = true
		ttl := live["ttl"]
		switch draw := h.random.IntN(12); {
		case draw < 2:
			live = nil
		case draw < 4 || live == nil:
			live = h.drawItem(key)
		case draw == 4:
			sign(live)
		default:
			h.drawAttribute(live, append(backfillAttributes, "ttl")[h.random.IntN(6)])
		}
		if !bytes.Equal(ttl, live["ttl"]) {
			delete(h.ours, key)
		}
		return live
	})
}

func (h *backfillHistory) draw(below int) int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.random.IntN(below)
}

// happens is true of one in so many of a storm's scans and updates.
func (h *backfillHistory) happens(operation string, oneIn int) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.stormy && !strings.HasPrefix(operation, "Describe") && h.random.IntN(oneIn) == 0
}

func (h *backfillHistory) fault(operation, key string) string {
	if key != "" && h.happens(operation, 3) || h.happens(operation, 20) {
		h.application(key)
	}
	if !h.happens(operation, 8) {
		return ""
	}
	return []string{tabletest.Throttled, tabletest.LostReply, tabletest.LostReply, "InternalServerError"}[h.draw(4)]
}

// replying may stop the program when the table has taken an update, and the program does not know it yet.
func (h *backfillHistory) replying(operation, key string) {
	if key == "" {
		return
	}
	if h.happens(operation, 8) {
		h.application(key)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.stopIn--
	if h.stopIn == 0 {
		h.stop()
	}
}

func (h *backfillHistory) sourceOf(live tabletest.Item) json.RawMessage {
	if h.source != "Meta.At" {
		return live[h.source]
	}
	var meta struct{ M tabletest.Item }
	_ = json.Unmarshal(live["Meta"], &meta) // it may be missing
	return meta.M["At"]
}

func wholeNumber(value json.RawMessage) (int64, bool) {
	var number struct{ N string }
	_ = json.Unmarshal(value, &number) // it may be missing
	parsed, err := strconv.ParseInt(number.N, 10, 64)
	return parsed, err == nil
}

// due returns the TTL that an item lacks, if it lacks one.
func (h *backfillHistory) due(live tabletest.Item) (int64, bool) {
	ttl, isNumber := wholeNumber(live["ttl"])
	works := ttl > h.now-ignoredAfter && ttl < h.now*10
	at, hasSource := h.times[string(h.sourceOf(live))]
	chosen := !h.filter || string(live["Type"]) == `{"S":"order"}`
	leftAlone := isNumber && (works || ttl <= 0) || live["aws_dbe_foot"] != nil
	return at + h.days*secondsInDay, hasSource && chosen && !leftAlone
}

func (h *backfillHistory) judge(before, after tabletest.Item) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.updates++
	if fault := h.faultOf(before, after); fault != "" {
		h.t.Errorf("%s:\nbefore %s\nafter  %s", fault, before, after)
	}
	h.ours[after.Key()] = backfillUpdate{before, after}
	if h.undoing {
		delete(h.ours, after.Key())
	}
}

func (h *backfillHistory) faultOf(before, after tabletest.Item) string {
	ours, isOurs := h.ours[after.Key()]
	want, due := h.due(before)
	got, _ := wholeNumber(after["ttl"])
	expiresNow := got > h.now-ignoredAfter+30*secondsInDay && got <= time.Now().Unix()
	switch {
	case before == nil:
		return "a deleted item is brought back"
	case withoutTTL(before) != withoutTTL(after):
		return "another attribute changes"
	case before["aws_dbe_foot"] != nil:
		return "a signed item changes"
	case h.undoing && !isOurs:
		return "the undo replaces a TTL of the application's"
	case h.undoing && !bytes.Equal(after["ttl"], ours.before["ttl"]):
		return fmt.Sprintf("the undo does not put back %s", ours.before["ttl"])
	case h.undoing:
		return ""
	case !due:
		return "an item changes that is to be left alone"
	case want < h.now-ignoredAfter && !expiresNow:
		return "an old item is not brought forward"
	case want >= h.now-ignoredAfter && got != want:
		return fmt.Sprint("the TTL is not ", want)
	}
	return ""
}

func withoutTTL(live tabletest.Item) string {
	live = maps.Clone(live)
	delete(live, "ttl")
	return live.String()
}

type backfillCounts struct {
	Scanned, Updated int
	Finished         bool
}

// run runs the program once. If stopIn is above 0, it gets the signal after that many updates.
func (h *backfillHistory) run(stopIn int, signal os.Signal, args ...string) backfillCounts {
	server := httptest.NewServer(h.table)
	cmd := exec.Command("ttlarchive", append([]string{"backfill", "--table", "Orders", "--json"}, args...)...)
	cmd.Dir = h.dir
	cmd.Env = append(storetest.Env(server.URL), "HOME="+h.dir)
	var stdout, stderr bytes.Buffer
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr

	h.mu.Lock()
	h.updates = 0
	h.stopIn = stopIn
	h.stop = func() { _ = cmd.Process.Signal(signal) } // it may have ended
	err := cmd.Start()
	h.mu.Unlock()
	if err == nil {
		err = cmd.Wait()
	}
	server.Close() // which waits for the requests of a killed program

	var counts backfillCounts
	stopped := stopIn > 0 && h.stopIn <= 0
	h.t.Logf("%v, stopped %t by %v: %v\n%s%s", cmd.Args, stopped, signal, err, &stdout, &stderr)
	if err != nil && stopped {
		return counts
	}
	if err != nil || json.Unmarshal(stdout.Bytes(), &counts) != nil {
		h.t.Fatal("the command fails")
	}
	return counts
}

func (h *backfillHistory) backfillArgs(more ...string) []string {
	args := []string{
		"--ttl-attribute", "ttl", "--without-archive", "--from-attribute", h.source, "--after", fmt.Sprint(h.days, "d"),
	}
	if h.filter {
		args = append(args, "--filter", "Type = 'order'")
	}
	return append(args, more...)
}

// finishInAStorm runs the program until it finishes. Up to three runs are killed or interrupted.
func (h *backfillHistory) finishInAStorm(args ...string) {
	h.stormy = true
	defer func() { h.stormy = false }()
	for range h.draw(4) {
		signal := []os.Signal{syscall.SIGKILL, syscall.SIGKILL, os.Interrupt}[h.draw(3)]
		if h.run(1+h.draw(15), signal, args...).Finished {
			return
		}
	}
	if !h.run(0, nil, args...).Finished {
		h.t.Fatal("it exits 0, and has not finished")
	}
}

func (h *backfillHistory) previewChangesNothing() {
	h.run(0, nil, h.backfillArgs()...)
	if h.updates > 0 {
		h.t.Fatal("the preview writes")
	}
}

func (h *backfillHistory) backfillInAStorm() {
	h.finishInAStorm(h.backfillArgs("--yes", "--written", "list")...)
	for key, live := range h.table.Items() {
		if _, due := h.due(live); due && !h.touched[key] {
			h.t.Errorf("it has finished, and missed %s", live)
		}
	}
}

// secondRunTakesTheRest runs on a quiet table, where the counts are exact, and then once more.
func (h *backfillHistory) secondRunTakesTheRest() {
	want := backfillCounts{Finished: true}
	for _, live := range h.table.Items() {
		want.Scanned++
		if _, due := h.due(live); due {
			want.Updated++
		}
	}
	for range 2 {
		got := h.run(0, nil, h.backfillArgs("--yes", "--written", "list")...)
		if got != want || h.updates != want.Updated {
			h.t.Errorf("on a quiet table it makes %d updates and reports %+v, want %+v", h.updates, got, want)
		}
		want.Updated = 0
	}
}

func (h *backfillHistory) undoInAStorm() {
	h.undoing = true
	h.finishInAStorm("--undo", "list", "--yes")
	for key, live := range h.table.Items() {
		if ours, isOurs := h.ours[key]; isOurs && !h.touched[key] {
			h.t.Errorf("the undo leaves %s, which was %s", live, ours.before)
		}
	}
	h.run(0, nil, "--undo", "list", "--yes")
	for key, live := range h.table.Items() {
		if ours, isOurs := h.ours[key]; isOurs && live.String() == ours.after.String() {
			h.t.Errorf("a second undo leaves %s, which was %s", live, ours.before)
		}
	}
}
