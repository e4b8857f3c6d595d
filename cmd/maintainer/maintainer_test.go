package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/format"
	"ttlarchive/internal/load/replay/replaytest"
	"ttlarchive/internal/maintain"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newMaintainer has these objects in its failure bucket, and no archive.json yet.
func newMaintainer(t *testing.T, shard *replaytest.Shard, failures ...[]byte) *maintain.Maintainer {
	m := &maintain.Maintainer{
		Archive: new(storetest.Memory), Failures: new(storetest.Memory), Streams: shard.Client(""),
		CheckStream:   func(context.Context) (string, error) { return "", nil },
		DeploySettled: func(context.Context, string) (bool, error) { return true, nil },
	}
	for i, content := range failures {
		must(t, m.Failures.Create(t.Context(), fmt.Sprint("failure-", i), bytes.NewReader(content)))
	}
	return m
}

func setPartitionKey(t *testing.T, stored store.Store, name string) {
	t.Helper()
	_, err := archive.UpdateManifest(t.Context(), stored, func(m *archive.Manifest) error {
		m.Settings.PartitionKey = name
		return nil
	})
	must(t, err)
}

// runLine is what the alarms see of a run.
type runLine struct {
	Level                           string `json:"level"`
	Error                           string `json:"error"`
	StuckObjects, QuarantineObjects int
	GlobalTable                     int
}

// runOnce also checks that the run shows nothing of any item.
func runOnce(t *testing.T, m *maintain.Maintainer) (maintain.Report, runLine) {
	t.Helper()
	var logs bytes.Buffer
	report, err := m.Run(t.Context())
	logRun(t.Context(), slog.New(slog.NewJSONHandler(&logs, nil)), "stack", report, err)
	replaytest.CheckPrivate(t, fmt.Sprint(&logs, err, report.Replay.Stuck))
	var line runLine
	must(t, json.Unmarshal(logs.Bytes(), &line))
	return report, line
}

func TestNothingIsReplayedWithoutSettings(t *testing.T) {
	m := newMaintainer(t, new(replaytest.Shard), replaytest.Failure(replaytest.AsString, replaytest.Expired(0)))
	report, line := runOnce(t, m)
	if report.Replay.Records != 0 || line.Level != "ERROR" || !strings.Contains(line.Error, "archive.json") {
		t.Errorf("got %v and %+v, want an error that names archive.json", report.Replay, line)
	}
}

func TestQuarantineIsRetriedOnlyAfterAChange(t *testing.T) {
	m := newMaintainer(t, new(replaytest.Shard), replaytest.Failure(replaytest.AsString, replaytest.Expired(0)))
	expect := func(when string, quarantined, retried, archived, objects int) {
		t.Helper()
		report, line := runOnce(t, m)
		r := report.Replay
		if r.Quarantined != quarantined || r.StillQuarantined != retried || r.Archived != archived ||
			line.QuarantineObjects != objects || line.Error != "" {
			t.Errorf("%s: got %v and %+v", when, r, line)
		}
	}
	setPartitionKey(t, m.Archive, "wrong")
	expect("at first", 1, 1, 0, 1)
	expect("with nothing changed", 0, 0, 0, 1)
	setPartitionKey(t, m.Archive, "other")
	expect("with another setting", 0, 1, 0, 1)

	must(t, m.Archive.Delete(t.Context(), archivetest.Keys(t, m.Archive, format.StatePrefix)...))
	expect("without its progress", 0, 1, 0, 1)
	setPartitionKey(t, m.Archive, "id")
	expect("with the right setting", 0, 0, 1, 0)
}

func TestStuckObjectIsReportedInEveryRun(t *testing.T) {
	m := newMaintainer(t, &replaytest.Shard{Refusal: "ResourceNotFoundException"},
		replaytest.Failure(replaytest.Absent, replaytest.Expired(0)))
	setPartitionKey(t, m.Archive, "id")
	must(t, m.Archive.Create(t.Context(), format.QuarantinePrefix+"dt=2026-12-01/edited.json", strings.NewReader("{}")))
	for range 2 {
		if _, line := runOnce(t, m); line.StuckObjects != 2 || line.Level != "WARN" {
			t.Errorf("got %+v, want a warning of 2 stuck objects", line)
		}
	}
}

func TestItemsStayPrivate(t *testing.T) {
	m := newMaintainer(t, &replaytest.Shard{Records: replaytest.Marked(), PageSize: 1}, replaytest.MarkedInputs()...)
	setPartitionKey(t, m.Archive, "id")
	report, _ := runOnce(t, m)
	if report.Replay.Archived == 0 || report.Replay.Quarantined == 0 || len(report.Replay.Stuck) == 0 {
		t.Errorf("got %v, want records on every path", report.Replay)
	}
	replaytest.CheckPrivate(t, "", m.Archive)
}

func TestNoFailureOfStorageIsSilent(t *testing.T) {
	records := replaytest.Marked()[:4]
	storetest.Sweep(t, func(t *testing.T, fault *storetest.Fault) {
		m := newMaintainer(t, &replaytest.Shard{Records: records}, replaytest.Failure(replaytest.Short, records...))
		setPartitionKey(t, m.Archive, "id")
		m.Archive, m.Failures = fault.Wrap(m.Archive), fault.Wrap(m.Failures)
		if _, line := runOnce(t, m); (line.Error != "" || line.StuckObjects > 0) != fault.Struck() {
			t.Errorf("got %+v, though struck is %v", line, fault.Struck())
		}
	})
}

func TestDaysThatRetentionDeletedAreAMetric(t *testing.T) {
	logged := func(report maintain.Report) string {
		var logs bytes.Buffer
		logRun(t.Context(), slog.New(slog.NewJSONHandler(&logs, nil)), "stack", report, nil)
		return logs.String()
	}
	line := logged(maintain.Report{Expired: maintain.Expired{Objects: 40, Days: 3}})
	if !strings.Contains(line, `"ExpiredDays":3`) || !strings.Contains(line, `"Name":"ExpiredDays"`) {
		t.Errorf("got %s, want the metric ExpiredDays with the value 3", line)
	}
	if line := logged(maintain.Report{}); strings.Contains(line, "ExpiredDays") {
		t.Errorf("got %s, want no ExpiredDays from a run that deleted nothing", line)
	}
}

func TestLossesAreMetrics(t *testing.T) {
	var logs bytes.Buffer
	missing := &store.Problem{URL: "a file", Cause: archive.ErrMissing}
	report := maintain.Report{Missing: []*store.Problem{missing}, Shortfall: 7}
	logRun(t.Context(), slog.New(slog.NewJSONHandler(&logs, nil)), "stack", report, nil)
	for _, want := range []string{`"WARN"`, `"MissingFiles":1`, `"AuditShortfall":7`, `"Name":"AuditShortfall"`,
		"a file"} {
		if !strings.Contains(logs.String(), want) {
			t.Errorf("got %s, want %s", &logs, want)
		}
	}
}

func TestATableThatBecomesGlobalIsReportedUntilDeletesIsInferred(t *testing.T) {
	m := newMaintainer(t, new(replaytest.Shard))
	for _, step := range []struct {
		global  bool
		deletes string
		want    int
	}{{false, "ttl", 0}, {true, "ttl", 1}, {true, "", 1}, {true, "inferred", 0}, {true, "all", 0}} {
		m.IsGlobal = func(context.Context) (bool, error) { return step.global, nil }
		_, err := archive.UpdateManifest(t.Context(), m.Archive, func(stored *archive.Manifest) error {
			stored.Settings.Deletes = step.deletes
			return nil
		})
		must(t, err)
		if _, line := runOnce(t, m); line.GlobalTable != step.want || line.Error != "" {
			t.Errorf("%+v: the run logs %+v", step, line)
		}
	}
}
