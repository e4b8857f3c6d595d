// Package alarm is the one table of what can go wrong in a stack, and reads the metrics that show it.
//
// The maintainer's watch and ttlarchive check take their thresholds from here. A test holds
// the alarms of template.yaml, and the headings of the runbook, to the same table.
package alarm

import (
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/cloudwatch/types"
)

// Fault is something that an alarm fires for.
type Fault struct {
	// Name is the alarm's, and a heading of the runbook.
	Name string
	// Metrics make one value for each period.
	Metrics []Metric
	Rule
	// Meaning and NextStep are the alarm's description, with the template's ${variables}.
	Meaning, NextStep string
}

// Rule says when an alarm fires: once Breaches of so many Periods in a row have a value that Breached.
type Rule struct {
	Threshold         float64
	Below             bool // the fault is a lack
	Breaches, Periods int
	Period            time.Duration
}

// Breached reports whether the value of one period counts toward the alarm.
func (r Rule) Breached(value float64) bool {
	if r.Below {
		return value < r.Threshold
	}
	return value >= r.Threshold
}

// Window is how far the alarm looks back.
func (r Rule) Window() time.Duration { return time.Duration(r.Periods) * r.Period }

// Link leads to the fault's section of the runbook.
func (f Fault) Link() string { return "docs/runbook.md#" + strings.ToLower(f.Name) }

// Faults has each of them.
var Faults = []Fault{
	NeedsAttention, MaintainerSilent, FallingBehind, ArchiverFailing, StreamUnread, RecordsDropped,
	FailureWriteFailed, Quarantine, ReplayStuck, SkippingEverything, MaintainerFailing, StreamBroken, Backlog,
	DamagedFiles, ManyDaysDeleted, MissingFiles, AuditShort,
}

// The faults. Under Monitoring=essential, NeedsAttention stands for all but MaintainerSilent.
var (
	NeedsAttention = Fault{
		Name:    "NeedsAttention",
		Metrics: []Metric{Errors},
		Rule:    Rule{Threshold: 1, Breaches: 1, Periods: 2, Period: time.Hour},
		Meaning: "The maintainer found a fault, and items may be at risk.",
		NextStep: "The last line that says \"needs attention\" in the log group ${MaintainerLogGroup} names the " +
			"cause and what to read.",
	}
	MaintainerSilent = Fault{
		Name:    "MaintainerSilent",
		Metrics: []Metric{ofStack("MaintainerRuns", types.StatisticSum), Invocations},
		Rule:    Rule{Threshold: 1, Below: true, Breaches: 3, Periods: 3, Period: time.Hour},
		Meaning: "The maintainer has not reported for three hours, so nothing replays failures or watches the " +
			"stream.",
		NextStep: "Enable its schedule, and look for throttling or time-outs.",
	}
	FallingBehind = Fault{
		Name:     "FallingBehind",
		Metrics:  []Metric{IteratorAge},
		Rule:     Rule{Threshold: 3_600_000, Breaches: 5, Periods: 5, Period: 15 * time.Minute},
		Meaning:  "The archiver is over an hour behind a stream that may keep records for only 24.",
		NextStep: "Run ttlarchive check --stack ${AWS::StackName}, and look for errors or throttling.",
	}
	ArchiverFailing = Fault{
		Name:     "ArchiverFailing",
		Metrics:  []Metric{Errors, Throttles},
		Rule:     Rule{Threshold: 1, Breaches: 3, Periods: 5, Period: 5 * time.Minute},
		Meaning:  "The archiver keeps failing or being throttled. Lambda retries, so nothing is lost yet.",
		NextStep: "Fix the error that the log group ${ArchiverLogGroup} shows, or free some concurrency.",
	}
	StreamUnread = Fault{
		Name:     "StreamUnread",
		Metrics:  []Metric{ofMapping("PolledEventCount", types.StatisticSampleCount), Invocations},
		Rule:     Rule{Threshold: 1, Below: true, Breaches: 3, Periods: 3, Period: time.Hour},
		Meaning:  "Lambda has not polled the stream for three hours, and records may be gone after 24.",
		NextStep: "Run ttlarchive check --stack ${AWS::StackName}, then enable the mapping or restore its access.",
	}
	RecordsDropped = Fault{
		Name:    "RecordsDropped",
		Metrics: []Metric{ofMapping("DroppedEventCount", types.StatisticSum)},
		Rule:    Rule{Threshold: 1, Breaches: 1, Periods: 12, Period: 5 * time.Minute},
		Meaning: "Lambda discarded records that reached neither the archive nor the failure bucket. The stream may " +
			"hold them for only 12 more hours.",
		NextStep: "Read it again now, with a second stack.",
	}
	FailureWriteFailed = Fault{
		Name:    "FailureWriteFailed",
		Metrics: []Metric{DeliveryFailures},
		Rule:    Rule{Threshold: 1, Breaches: 1, Periods: 12, Period: 5 * time.Minute},
		Meaning: "Lambda could not put a batch in the bucket ${FailureBucket}.",
		NextStep: "Restore the access of the archiver's role to that bucket and its key, then read the stream again " +
			"with a second stack.",
	}
	Quarantine = Fault{
		Name: "Quarantine",
		Metrics: []Metric{
			ofStack("Quarantined", types.StatisticSum), ofStack("QuarantineObjects", types.StatisticMaximum),
		},
		Rule:    Rule{Threshold: 1, Breaches: 1, Periods: 2, Period: time.Hour},
		Meaning: "Some records could not become rows, and are kept under quarantine/.",
		NextStep: "Read quarantine_causes in the archiver's log, correct the settings, and run ttlarchive replay " +
			"--stack ${AWS::StackName}.",
	}
	ReplayStuck = Fault{
		Name:    "ReplayStuck",
		Metrics: []Metric{ofStack("StuckObjects", types.StatisticMaximum)},
		Rule:    Rule{Threshold: 1, Breaches: 1, Periods: 2, Period: time.Hour},
		Meaning: "The maintainer could not replay an object, and has kept it.",
		NextStep: "Run ttlarchive replay --stack ${AWS::StackName} now to see why: its records may be only in the " +
			"stream.",
	}
	SkippingEverything = Fault{
		Name:    "SkippingEverything",
		Metrics: []Metric{ofStack("Archived", types.StatisticSum), ofStack("SkippedFiltered", types.StatisticSum)},
		Rule:    Rule{Threshold: 10, Breaches: 1, Periods: 1, Period: 12 * time.Hour},
		Meaning: "In 12 hours, Only or Skip left out every item and none was archived.",
		NextStep: "Unless you meant that, correct those parameters and deploy. The stream may keep skipped items " +
			"for only 24 hours.",
	}
	MaintainerFailing = Fault{
		Name:    "MaintainerFailing",
		Metrics: []Metric{Errors},
		Rule:    Rule{Threshold: 1, Breaches: 2, Periods: 3, Period: time.Hour},
		Meaning: "Two of the maintainer's last three runs failed.",
		NextStep: "Fix the error that the log group ${MaintainerLogGroup} shows, and run ttlarchive replay --stack " +
			"${AWS::StackName}.",
	}
	StreamBroken = Fault{
		Name:    "StreamBroken",
		Metrics: []Metric{ofStack("StreamBroken", types.StatisticMaximum)},
		Rule:    Rule{Threshold: 1, Breaches: 1, Periods: 2, Period: time.Hour},
		Meaning: "The table's stream or Kinesis destination was switched off or replaced, so expired items are not " +
			"being archived.",
		NextStep: "ttlarchive check --stack ${AWS::StackName} gives the fix.",
	}
	Backlog = Fault{
		Name:    "Backlog",
		Metrics: []Metric{ofStack("Backlog", types.StatisticMaximum)},
		Rule:    Rule{Threshold: 1, Breaches: 6, Periods: 7, Period: time.Hour},
		Meaning: "Six of the maintainer's last seven runs left files unmerged, so queries are slower and erasures " +
			"may be unfinished.",
		NextStep: "Run ttlarchive compact --stack ${AWS::StackName}.",
	}
	DamagedFiles = Fault{
		Name:    "DamagedFiles",
		Metrics: []Metric{ofStack("DamagedFiles", types.StatisticMaximum)},
		Rule:    Rule{Threshold: 1, Breaches: 1, Periods: 2, Period: time.Hour},
		Meaning: "The maintainer met a file that it could not read or remove, and left it in place. Queries may " +
			"fail or miss its rows.",
		NextStep: "Run ttlarchive verify --stack ${AWS::StackName}.",
	}
	ManyDaysDeleted = Fault{
		Name:    "ManyDaysDeleted",
		Metrics: []Metric{ofStack("ExpiredDays", types.StatisticMaximum)},
		Rule:    Rule{Threshold: 3, Breaches: 1, Periods: 24, Period: time.Hour},
		Meaning: "Retention deleted more than two days of rows in one run.",
		NextStep: "Unless you meant RetentionDays to be ${RetentionDays}, correct it, deploy, and bring the files " +
			"back while the bucket still keeps their versions.",
	}
	MissingFiles = Fault{
		Name:    "MissingFiles",
		Metrics: []Metric{ofStack("MissingFiles", types.StatisticMaximum)},
		Rule:    Rule{Threshold: 1, Breaches: 1, Periods: 2, Period: time.Hour},
		Meaning: "A file that the ledger lists is missing or changed.",
		NextStep: "Run ttlarchive verify --stack ${AWS::StackName} --repair while the bucket still keeps its " +
			"version.",
	}
	AuditShort = Fault{
		Name:     "AuditShort",
		Metrics:  []Metric{ofStack("AuditShortfall", types.StatisticMaximum)},
		Rule:     Rule{Threshold: 1, Breaches: 1, Periods: 2, Period: time.Hour},
		Meaning:  "DynamoDB counted more TTL deletions on a day than the archive accounts for.",
		NextStep: "Run ttlarchive audit --stack ${AWS::StackName}.",
	}
)
