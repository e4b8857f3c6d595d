package main

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/cfn"
	"github.com/aws/aws-sdk-go-v2/service/glue/types"

	"ttlarchive/internal/catalog"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
)

const (
	create = cfn.RequestCreate
	update = cfn.RequestUpdate
	remove = cfn.RequestDelete

	someDay format.Day = 20000
)

func TestCreateAndUpdate(t *testing.T) {
	f := newFixture(t)
	f.expect(create, nil)
	m := f.manifest()
	yesterday := format.DayOf(item.TimeOf(time.Now().Add(-24 * time.Hour)))
	if m.Stack != f.stack || m.Table != "Sessions" || m.Database != "db" || m.Settings.TTLAttribute != "ExpiresAt" ||
		!m.Covers(yesterday) {
		t.Errorf("archive.json is %+v", m)
	}

	f.addFile(format.Undated, "ID")
	f.addFile(someDay, "ID")
	f.expect(update, changes{"Columns": "Order:bigint", "Database": "moved"})
	day, err := catalog.FirstDay(t.Context(), &f.glue, catalog.Names{Database: "moved"}, f.archive.URL(""))
	if day != someDay || f.manifest().Database != "moved" {
		t.Errorf("the new database projects from %v (%v), want %v", day, err, someDay)
	}
	for _, name := range []string{"deletions_raw", "deletions"} {
		got := *f.glue.Table("moved", name).StorageDescriptor.Columns[len(format.Columns{}.All())].Name
		if got != "order" {
			t.Errorf("the first typed column of %s is %s", name, got)
		}
	}
}

func TestARefusedChangeTouchesNothingAndRollsBack(t *testing.T) {
	for advice, refused := range map[string]changes{
		"use a new name":           {"Columns": "N:string"},
		"keep the name":            {"PartitionKey": "Other"},
		"without a sort key":       {"SortKey": "At"},
		"Reason:string:":           {"Columns": "Reason:string"},
		"another bucket or prefix": {"TableName": "Orders"},
		"is no table prefix":       {"TablePrefix": "My-"},
		"starts with s3://":        {"ArchiveUrl": ""},
		"Example: Deletes=all":     {"Deletes": strings.Repeat("<é", 2000)}, // too long for a reply
	} {
		t.Run(advice, func(t *testing.T) {
			f := newFixture(t)
			deployed := changes{"Columns": "N:bigint"}
			f.expect(create, deployed)
			f.addFile(someDay, "ID")
			before := f.state()
			f.expect(update, refused, advice)
			if after := f.state(); after != before {
				t.Errorf("the state went from\n%s\nto\n%s", before, after)
			}
			f.expect(update, deployed)
		})
	}
}

func TestRollbackSucceedsAfterRowsArriveUnderNewNames(t *testing.T) {
	f := newFixture(t)
	renamed := changes{"PartitionKey": "Other", "TableName": "Orders"}
	f.expect(create, nil)
	f.expect(update, renamed)
	f.expect(update, renamed) // Lambda may deliver a request twice.
	f.addFile(someDay, "Other")
	f.expect(update, changes{"TableName": "Orders"}, "keep the name") // This is no exact return.
	f.expect(update, nil)
	f.expect(update, nil)
	if m := f.manifest(); m.Table != "Sessions" || m.Settings.PartitionKey != "ID" {
		t.Errorf("archive.json is %+v", m)
	}
}

func TestRollbackOfAMoveOrOfHalfAnUpdate(t *testing.T) {
	f := newFixture(t)
	f.expect(create, nil)
	f.addFile(someDay, "ID")
	moved := f.archive.URL("") + "-2"
	location := func() string { return *f.glue.Table("db", "deletions_raw").StorageDescriptor.Location }
	f.expect(update, changes{"ArchiveUrl": moved, "PartitionKey": "Other"})
	if location() != moved+"/data/" {
		t.Errorf("after the move the table is at %s", location())
	}
	f.expect(update, nil)
	if location() != f.archive.URL("data")+"/" {
		t.Errorf("after the rollback the table is at %s", location())
	}

	f.failGlue("UpdateTable", &types.InternalServiceException{})
	f.expect(update, changes{"Deletes": "all"}, "InternalServiceException")
	f.glue.Before = nil
	f.expect(update, nil)
	if f.manifest().Settings.Deletes != "ttl" {
		t.Errorf("archive.json is %+v", f.manifest())
	}
}

func TestANewStackTakesOver(t *testing.T) {
	f := newFixture(t)
	f.expect(create, changes{"TableName": "FirstTry"})
	salt := f.manifest().Salt
	f.stacks.statuses[f.stack] = "CREATE_COMPLETE"
	f.stack = stackARN + "two/1"
	f.expect(create, nil, "delete that stack first")
	f.stack = stackARN + "one/2" // The same name again, so the first is gone, and it left no rows.
	f.expect(create, changes{"Database": "second"})

	f.addFile(someDay, "ID")
	f.stack = stackARN + "two/2"
	f.expect(create, changes{"Database": "third", "TableName": "Orders"}, `holds items of the table "Sessions"`)
	f.expect(create, changes{"Database": "third"})
	if m := f.manifest(); m.Stack != f.stack || m.Salt != salt || *m.FirstDay != someDay {
		t.Errorf("archive.json is %+v", m)
	}
}

func TestDeleteAlwaysSucceedsAndLeavesS3Alone(t *testing.T) {
	f := newFixture(t)
	f.expect(create, nil)
	requests := f.s3Requests.Load()
	f.glue.Before = func(string) error { return &types.AccessDeniedException{} }
	f.expect(remove, nil)
	f.glue.Before = nil
	f.expect(remove, changes{"Columns": "nonsense"})
	f.expect(remove, nil)
	if f.glue.Table("db", "deletions_raw") != nil || f.glue.Table("db", "deletions") != nil ||
		f.s3Requests.Load() != requests {
		t.Errorf("a table is left, or S3 was called (%d times)", f.s3Requests.Load()-requests)
	}
}

func TestWaitsForIAM(t *testing.T) {
	f := newFixture(t)
	denials := 3
	f.glue.Before = func(string) error {
		denials--
		if denials >= 0 {
			return &types.AccessDeniedException{}
		}
		return nil
	}
	f.expect(create, nil)
	denials = 3
	f.grantDelay = 0
	f.expect(update, nil, "AccessDenied", "role of CatalogFunction")
}

func TestRepliesThoughTheWorkHangsOrPanics(t *testing.T) {
	hung := newFixture(t)
	hung.timeout = 2 * time.Second
	hung.glue.Before = func(string) error { <-t.Context().Done(); return t.Context().Err() }
	hung.expect(create, nil, "timed out")
	hung.expect(remove, nil)

	broken := newFixture(t)
	broken.glue.Before = func(string) error { panic("oops") }
	broken.expect(create, nil, "oops")
}

func TestTheReplyIsRetriedAndItsURLStaysSecret(t *testing.T) {
	f := newFixture(t)
	hangUp := func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }
	f.faults <- hangUp
	f.faults <- func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }
	f.faults <- func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }
	f.expect(create, nil)

	for range maxReplyAttempts {
		f.faults <- hangUp
	}
	err := f.invoke(update, nil)
	if shown := fmt.Sprint(err, f.logged.String()); err == nil || strings.Contains(shown, signature) {
		t.Errorf("want an error, and the URL in neither that nor the log: %s", shown)
	}
}

func TestADeployDoesNotMakeAStoredSettingDropMore(t *testing.T) {
	f := newFixture(t)
	f.expect(create, changes{"Skip": `a\[0]=x`}) // which is how a[0]=x from before full paths is read
	before := f.manifest().Settings
	f.expect(update, changes{"Skip": "a[0]=x"}, `write a\[0]=x`, "a.0 for a[0]")
	f.stacks.statuses[f.stack] = "UPDATE_ROLLBACK_IN_PROGRESS"
	f.expect(update, changes{"Skip": "a[0]=x"})
	if after := f.manifest().Settings; after != before {
		t.Errorf("the settings went from %+v to %+v", before, after)
	}
	f.stacks.statuses[f.stack] = "UPDATE_IN_PROGRESS"
	f.expect(update, changes{"Skip": `a\[0]=x`})
	f.expect(update, changes{"Skip": "a.0=x"})
}
