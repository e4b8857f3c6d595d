//go:build e2e

package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
)

// Histories count in minutes. A fault starts once the stack has settled, and just after a run of the maintainer.
const (
	anHour     = 60
	nextRun    = 15 * anHour
	faultStart = nextRun - 55
	historyEnd = nextRun + 13*anHour
)

// quietHistory is a new stack on a table that nobody writes to. The first scheduled run comes after an hour.
func quietHistory() history {
	h := history{}
	h.every(1, -1, 0, functionMetric("Catalog", "Invocations"), 1)
	h.every(1, 5, historyEnd, mappingMetric("PolledEventCount"), 0)
	h.every(anHour, anHour, historyEnd, ownMetric("MaintainerRuns"), 1)
	h.every(anHour, anHour, historyEnd, functionMetric("Maintainer", "Invocations"), 1)
	for _, id := range []metricID{
		ownMetric("StuckObjects"), ownMetric("QuarantineObjects"), ownMetric("StreamBroken"), ownMetric("Backlog"),
		ownMetric("DamagedFiles"),
		functionMetric("Maintainer", "Errors"),
	} {
		h.every(anHour, anHour, historyEnd, id, 0)
	}
	return h
}

// scenario is something that happens to a stack, in either mode.
type scenario struct {
	name string
	// sections are those of the runbook that apply, and so the alarms of Monitoring=full.
	sections string
	start    int // the minute from which the time to alarm counts
	metrics  []func(history)
	mapping  func(minute int, m *mappingState)
}

type mappingState struct {
	state, result, source, destination string
	deleted                            bool
}

// happening is a scenario that shows in the metrics.
func happening(name, sections string, metrics ...func(history)) scenario {
	return scenario{name: name, sections: sections, start: faultStart, metrics: metrics}
}

func (s scenario) fromTheDeploy() scenario {
	s.start = 0
	return s
}

// withMapping changes the mapping from the scenario's start, for this many minutes.
func (s scenario) withMapping(minutes int, change func(*mappingState)) scenario {
	s.mapping = func(minute int, m *mappingState) {
		if minute >= s.start && minute < s.start+minutes {
			change(m)
		}
	}
	return s
}

func scenarios() []scenario {
	every := func(step, from, to int, id metricID, value float64) func(history) {
		return func(h history) { h.every(step, from, to, id, value) }
	}
	once := func(minute int, id metricID, value float64) func(history) {
		return every(1, minute, minute+1, id, value)
	}
	lasting := func(id metricID, value float64) func(history) {
		return every(1, faultStart+1, historyEnd, id, value)
	}
	eachRun := func(id metricID, value float64) func(history) { return every(anHour, nextRun, historyEnd, id, value) }
	stopped := func(from int, id metricID) func(history) { return func(h history) { h.silence(from, id) } }
	noRuns := func(from, to int) func(history) {
		return func(h history) {
			for id, samples := range h {
				if id[0] == "TtlArchiver" || id[3] == "MaintainerFunction" {
					maps.DeleteFunc(samples, func(minute int, _ float64) bool { return minute >= from && minute < to })
				}
			}
		}
	}
	var (
		age       = functionMetric("Archiver", "IteratorAge")
		invoked   = functionMetric("Archiver", "Invocations")
		errs      = functionMetric("Archiver", "Errors")
		runErrs   = functionMetric("Maintainer", "Errors")
		polls     = mappingMetric("PolledEventCount")
		dropped   = once(faultStart+1, mappingMetric("DroppedEventCount"), 1)
		refused   = once(faultStart+1, functionMetric("Archiver", "DestinationDeliveryFailures"), 1)
		noPolls   = stopped(faultStart+1, polls)
		archived  = ownMetric("Archived")
		skipped   = ownMetric("SkippedFiltered")
		backlog   = ownMetric("Backlog")
		deletions = metricID{"AWS/DynamoDB", "TimeToLiveDeletedItemCount", "TableName", "Sessions"}
		expiring  = every(5, 5, historyEnd, deletions, 100)
		disable   = func(m *mappingState) { m.state = "Disabled" }
		deny      = func(m *mappingState) { m.result = "PROBLEM: internal Lambda error" }
	)
	return []scenario{
		happening("quiet table", ""),
		happening("busy table with a filter", "", expiring, every(5, 5, historyEnd, invoked, 4),
			every(5, 5, historyEnd, archived, 100), every(5, 5, historyEnd, skipped, 900),
			every(5, 5, historyEnd, age, 310_000)),
		happening("backlog of an existing stream", "", every(1, 1, 40, age, 43_000_000),
			every(1, 1, 10, mappingMetric("OnFailureDestinationDeliveredEventCount"), 10_000)),
		happening("Kinesis delivers application deletes, and nothing expires", "", every(5, 5, historyEnd, invoked, 4),
			every(5, 5, historyEnd, ownMetric("SkippedApplicationDelete"), 100)),
		happening("items expired before the table had a stream", "", every(5, -5*anHour, 0, deletions, 100)),
		happening("an item expires just before a run", "", once(nextRun-1, deletions, 1), once(nextRun+4, invoked, 1)),
		happening("a local table has the name of one in another account", "", expiring).
			fromTheDeploy().withMapping(historyEnd, func(m *mappingState) { m.source = changes }),
		happening("one batch retried", "", once(nextRun-1, errs, 1)).
			withMapping(historyEnd, func(m *mappingState) { m.result = "PROBLEM: Function call failed" }),
		happening("one poll failed", "").withMapping(anHour, deny),
		happening("a deploy", "").withMapping(anHour, func(m *mappingState) { m.state = "Updating" }),
		happening("every third run fails", "", every(3*anHour, nextRun, historyEnd, runErrs, 1)),
		happening("one run missed", "", noRuns(nextRun, nextRun+1)),
		happening("nine items skipped", "", every(1, faultStart, faultStart+9, skipped, 1)),
		happening("a wave of files worked off", "", every(anHour, nextRun, nextRun+5*anHour, backlog, 50_000)),
		happening("retention catches up on a day", "", once(nextRun, ownMetric("ExpiredDays"), 2)),

		happening("The archiver is an hour behind", "FallingBehind", lasting(age, 3_700_000)),
		happening("The archiver fails", "ArchiverFailing", lasting(errs, 1)),
		happening("The archiver fails for 15 minutes", "ArchiverFailing",
			every(1, faultStart+1, faultStart+16, errs, 1)),
		happening("The archiver is throttled", "ArchiverFailing", lasting(functionMetric("Archiver", "Throttles"), 1),
			lasting(deletions, 1)),
		happening("The mapping is disabled", "StreamUnread", noPolls).withMapping(historyEnd, disable),
		happening("The mapping is deleted", "StreamUnread", noPolls).
			withMapping(historyEnd, func(m *mappingState) { m.deleted = true }),
		happening("The mapping can no longer read the stream", "StreamUnread", noPolls).withMapping(historyEnd, deny),
		happening("A new mapping cannot read the stream", "StreamUnread", stopped(0, polls)).
			fromTheDeploy().withMapping(historyEnd, deny),
		happening("The mapping stops without a sign, while items expire", "StreamUnread", noPolls, expiring,
			every(5, 5, faultStart+1, invoked, 4)),
		happening("The failure bucket refuses a batch", "FailureWriteFailed RecordsDropped", refused, dropped),
		happening("The same, and the next run is missed", "FailureWriteFailed RecordsDropped", refused, dropped,
			noRuns(nextRun, nextRun+1)),
		happening("A mapping without a destination drops a batch", "RecordsDropped", dropped).
			withMapping(historyEnd, func(m *mappingState) { m.destination = "" }),
		happening("A record goes to quarantine", "Quarantine", once(faultStart+1, ownMetric("Quarantined"), 1),
			eachRun(ownMetric("QuarantineObjects"), 1)),
		happening("A replay sends a record to quarantine", "Quarantine", eachRun(ownMetric("QuarantineObjects"), 1)),
		happening("An object cannot be replayed", "ReplayStuck", eachRun(ownMetric("StuckObjects"), 1)),
		happening("A new stack skips every item", "SkippingEverything", every(5, 5, historyEnd, skipped, 5)).
			fromTheDeploy(),
		happening("A changed filter skips every item", "SkippingEverything", every(5, 5, faultStart+1, archived, 5),
			lasting(skipped, 5)),
		happening("The maintainer fails", "MaintainerFailing", eachRun(runErrs, 1)),
		happening("Every other run fails", "MaintainerFailing", every(2*anHour, nextRun, historyEnd, runErrs, 1)),
		happening("The maintainer's schedule is disabled", "MaintainerSilent", noRuns(faultStart, historyEnd)),
		happening("A new maintainer never runs", "MaintainerSilent", noRuns(0, historyEnd)).fromTheDeploy(),
		happening("The table's stream is off or replaced", "StreamBroken", eachRun(ownMetric("StreamBroken"), 1)),
		// Lambda goes on polling a Kinesis stream that the table no longer writes to.
		happening("The Kinesis destination is off, while items expire", "StreamBroken",
			eachRun(ownMetric("StreamBroken"), 1), expiring, every(5, 5, faultStart+1, invoked, 4)),
		happening("The table becomes global under `Deletes=ttl`", "GlobalTable", eachRun(ownMetric("GlobalTable"), 1)),
		happening("Compaction never finishes", "Backlog", eachRun(backlog, 1)),
		happening("The same, and a run is missed", "Backlog", eachRun(backlog, 1),
			noRuns(nextRun+3*anHour, nextRun+4*anHour)),
		happening("A run meets a damaged file", "DamagedFiles", once(nextRun, ownMetric("DamagedFiles"), 1)),
		happening("Retention is shortened", "ManyDaysDeleted", once(nextRun, ownMetric("ExpiredDays"), 3)),
		happening("The daily check is due, and a file is missing", "MissingFiles",
			eachRun(ownMetric("MissingFiles"), 1)),
		happening("A day's audit is due, and it is short", "AuditShort", eachRun(ownMetric("AuditShortfall"), 9)),
	}
}

func (s scenario) history() history {
	h := quietHistory()
	for _, change := range s.metrics {
		change(h)
	}
	return h
}

// outcome returns the alarms that rise, without "Alarm", and how many minutes the first of them takes.
func (s scenario) outcome(t *testing.T, alarms map[string]alarm, h history) (risen []string, delay int) {
	first := historyEnd
	for id, alarm := range alarms {
		if minute, rises := alarm.risesAt(h, historyEnd); rises {
			risen = append(risen, strings.TrimSuffix(id, "Alarm"))
			first = min(first, minute)
		}
	}
	if first < s.start {
		t.Errorf("%q rose at minute %d, before the fault", risen, first)
	}
	return risen, first - s.start
}

func hoursAndMinutes(minutes int) string {
	return fmt.Sprintf("%d:%02d", minutes/anHour, minutes%anHour)
}

func TestBothModesCatchEachFaultAndNothingElse(t *testing.T) {
	const ownKinesis = "arn:aws:kinesis:us-east-1:123456789012:stream/changes"
	t.Run("the table's stream", func(t *testing.T) { playScenarios(t, "", ordersStream) })
	t.Run("Kinesis", func(t *testing.T) { playScenarios(t, fromKinesis+" KinesisStreamArn="+ownKinesis, ownKinesis) })
}

// playScenarios takes the stack's parameters, and the stream that they make it read.
func playScenarios(t *testing.T, parameters, source string) {
	full := translateTemplate(t).with(t, stackValues(parameters+" Monitoring=full")).alarms()
	essential := translateTemplate(t).with(t, stackValues(parameters+" Monitoring=essential")).alarms()
	unraised := maps.Clone(full)
	slowestFull := map[string]int{}
	slowestEssential := map[string]int{}
	for _, s := range scenarios() {
		t.Run(s.name, func(t *testing.T) {
			sections := strings.Fields(s.sections)
			risen, fullDelay := s.outcome(t, full, s.history())
			sameMembers(t, "the alarms of full", risen, sections)

			free, named := (&essentialStack{scenario: s, history: s.history(), source: source}).play(t)
			risen, essentialDelay := s.outcome(t, essential, free)
			if i := slices.Index(risen, "NeedsAttention"); i >= 0 && named != nil {
				risen = slices.Replace(risen, i, i+1, named...)
			}
			sameMembers(t, "the sections that essential leads to", risen, sections)

			for _, section := range sections {
				delete(unraised, section+"Alarm")
				slowestFull[section] = max(slowestFull[section], fullDelay)
				slowestEssential[section] = max(slowestEssential[section], essentialDelay)
			}
		})
	}
	for id := range unraised {
		t.Errorf("no fault raises %s", id)
	}
	manual := checkoutText(t, "docs/monitoring.md")
	for section, delay := range slowestFull {
		_, rest, _ := strings.Cut(manual, "\n| ["+section+"]")
		line, _, _ := strings.Cut(rest, "\n")
		times := fmt.Sprintf("| %s | %s |", hoursAndMinutes(delay), hoursAndMinutes(slowestEssential[section]))
		if !strings.HasSuffix(line, times) {
			t.Errorf("in docs/monitoring.md, the row of %s must end with %s", section, times)
		}
	}
}

// The cost in docs/cost.md rests on these counts.
func TestWatchingReadsFewMetrics(t *testing.T) {
	for i, want := range []int{6, 5} { // the quiet table, and the busy one
		s := scenarios()[i]
		stack := &essentialStack{scenario: s, history: s.history(), source: ordersStream}
		stack.play(t)
		if runs := len(stack.history[ownMetric("MaintainerRuns")]); stack.requests != want*runs {
			t.Errorf("%s: %d runs read %d metrics, want %d each", s.name, runs, stack.requests, want)
		}
	}
}
