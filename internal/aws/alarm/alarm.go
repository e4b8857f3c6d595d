// Package alarm is the one table of what can go wrong in a stack, and reads the metrics that show it.
//
// The maintainer's watch and ttlarchive check take their thresholds from here. A test holds
// the alarms of template.yaml, and the headings of the runbook, to the same table.
package alarm

import (
	"strings"
	"time"
)

// Fault is something that an alarm fires for. The alarm in template.yaml says what it means, and what to do.
type Fault struct {
	// Name is the alarm's, and a heading of the runbook.
	Name string
	Rule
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

// The faults. Under Monitoring=essential, NeedsAttention stands for all but MaintainerSilent.
var (
	NeedsAttention = Fault{
		Name: "NeedsAttention",
		Rule: Rule{Threshold: 1, Breaches: 1, Periods: 2, Period: time.Hour},
	}
	MaintainerSilent = Fault{
		Name: "MaintainerSilent",
		Rule: Rule{Threshold: 1, Below: true, Breaches: 3, Periods: 3, Period: time.Hour},
	}
	FallingBehind = Fault{
		Name: "FallingBehind",
		Rule: Rule{Threshold: 3_600_000, Breaches: 5, Periods: 5, Period: 15 * time.Minute},
	}
	ArchiverFailing = Fault{
		Name: "ArchiverFailing",
		Rule: Rule{Threshold: 1, Breaches: 3, Periods: 5, Period: 5 * time.Minute},
	}
	StreamUnread = Fault{
		Name: "StreamUnread",
		Rule: Rule{Threshold: 1, Below: true, Breaches: 3, Periods: 3, Period: time.Hour},
	}
	RecordsDropped = Fault{
		Name: "RecordsDropped",
		Rule: Rule{Threshold: 1, Breaches: 1, Periods: 12, Period: 5 * time.Minute},
	}
	FailureWriteFailed = Fault{
		Name: "FailureWriteFailed",
		Rule: Rule{Threshold: 1, Breaches: 1, Periods: 12, Period: 5 * time.Minute},
	}
	Quarantine = Fault{
		Name: "Quarantine",
		Rule: Rule{Threshold: 1, Breaches: 1, Periods: 2, Period: time.Hour},
	}
	ReplayStuck = Fault{
		Name: "ReplayStuck",
		Rule: Rule{Threshold: 1, Breaches: 1, Periods: 2, Period: time.Hour},
	}
	SkippingEverything = Fault{
		Name: "SkippingEverything",
		Rule: Rule{Threshold: 10, Breaches: 1, Periods: 1, Period: 12 * time.Hour},
	}
	MaintainerFailing = Fault{
		Name: "MaintainerFailing",
		Rule: Rule{Threshold: 1, Breaches: 2, Periods: 3, Period: time.Hour},
	}
	StreamBroken = Fault{
		Name: "StreamBroken",
		Rule: Rule{Threshold: 1, Breaches: 1, Periods: 2, Period: time.Hour},
	}
	GlobalTable = Fault{
		Name: "GlobalTable",
		Rule: Rule{Threshold: 1, Breaches: 1, Periods: 2, Period: time.Hour},
	}
	Backlog = Fault{
		Name: "Backlog",
		Rule: Rule{Threshold: 1, Breaches: 6, Periods: 7, Period: time.Hour},
	}
	DamagedFiles = Fault{
		Name: "DamagedFiles",
		Rule: Rule{Threshold: 1, Breaches: 1, Periods: 2, Period: time.Hour},
	}
	ManyDaysDeleted = Fault{
		Name: "ManyDaysDeleted",
		Rule: Rule{Threshold: 3, Breaches: 1, Periods: 24, Period: time.Hour},
	}
	MissingFiles = Fault{
		Name: "MissingFiles",
		Rule: Rule{Threshold: 1, Breaches: 1, Periods: 2, Period: time.Hour},
	}
	AuditShort = Fault{
		Name: "AuditShort",
		Rule: Rule{Threshold: 1, Breaches: 1, Periods: 2, Period: time.Hour},
	}
)
