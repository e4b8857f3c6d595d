package watch

import "strings"

// section is a heading of the runbook, and the name of an alarm under Monitoring=full.
type section string

const (
	fallingBehind      section = "FallingBehind"
	archiverFailing    section = "ArchiverFailing"
	streamUnread       section = "StreamUnread"
	recordsDropped     section = "RecordsDropped"
	failureWriteFailed section = "FailureWriteFailed"
	quarantine         section = "Quarantine"
	replayStuck        section = "ReplayStuck"
	skippingEverything section = "SkippingEverything"
	maintainerFailing  section = "MaintainerFailing"
	streamBroken       section = "StreamBroken"
	backlog            section = "Backlog"
	damagedFiles       section = "DamagedFiles"
	manyDaysDeleted    section = "ManyDaysDeleted"
	missingFiles       section = "MissingFiles"
	auditShort         section = "AuditShort"
)

func (s section) link() string { return "docs/runbook.md#" + strings.ToLower(string(s)) }
