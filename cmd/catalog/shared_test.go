package main

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/cloudformation/types"
	"github.com/aws/aws-sdk-go-v2/service/glue"
	gluetypes "github.com/aws/aws-sdk-go-v2/service/glue/types"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/catalog"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
)

const (
	firstStack  = stackARN + "one/51af3dc0-da77-11e4-872e-1234567db123"
	secondStack = stackARN + "two/7be0a9f1-da77-11e4-872e-1234567db123"
	ownDatabase = "ttl_archive_51af3dc0" // of firstStack
)

// as makes the next requests those of a stack, and returns its properties: each stack has its own archive.
func (f *fixture) as(stack, database, prefix string) changes {
	f.stack = stack
	f.archive = store.S3(f.s3, storetest.Bucket, strings.Split(stack, "/")[1])
	return changes{"Database": database, "TablePrefix": prefix}
}

// expectTables checks that Glue holds these views, the tables under each, and nothing else.
func (f *fixture) expectTables(views ...string) {
	f.Helper()
	var want []string
	for _, view := range views {
		want = append(want, view, view+"_outlying", view+"_raw")
	}
	if got := f.glue.Names(); !slices.Equal(got, want) {
		f.Errorf("Glue holds %q, want %q", got, want)
	}
}

// tables is the definition and the version of everything in Glue.
func (f *fixture) tables() string {
	f.Helper()
	var tables []*gluetypes.Table
	for _, name := range f.glue.Names() {
		database, table, _ := strings.Cut(name, ".")
		tables = append(tables, f.glue.Table(database, table))
	}
	text, err := json.Marshal(tables)
	f.check(err)
	return string(text)
}

func (f *fixture) expectUnchanged(before string) {
	f.Helper()
	if after := f.tables(); after != before {
		f.Errorf("Glue went from\n%s\nto\n%s", before, after)
	}
}

// addUnmarked creates a table as a person would, or a release that set no marks.
func (f *fixture) addUnmarked(database, name, location string) {
	f.Helper()
	table := &gluetypes.TableInput{Name: &name, StorageDescriptor: &gluetypes.StorageDescriptor{Location: &location}}
	_, err := f.glue.CreateTable(f.Context(), &glue.CreateTableInput{DatabaseName: &database, TableInput: table})
	f.check(err)
}

// beforeFirst runs interrupt just before Glue serves the next call of a method.
func (f *fixture) beforeFirst(method string, interrupt func()) {
	f.glue.Before = func(called string) error {
		if called == method {
			f.glue.Before = nil
			interrupt()
		}
		return nil
	}
}

func TestStacksShareADatabaseByPrefix(t *testing.T) {
	f := newFixture(t)
	orders := f.as(firstStack, "db", "orders_")
	orders["DatabaseGrant"] = "a grant's id"
	orders["LocationGrant"] = "another"
	f.expect(create, orders)
	if names := catalog.NamesOf(f.manifest()); names != (catalog.Names{Database: "db", Prefix: "orders_"}) {
		t.Errorf("archive.json names %+v", names)
	}
	before := f.tables()

	carts := f.as(secondStack, "db", "carts_")
	f.expect(create, carts)
	f.expectTables("db.carts_deletions", "db.orders_deletions")
	f.expect(remove, carts)
	f.expectUnchanged(before)
}

func TestATakenNameIsRefusedUntilTheAdviceIsFollowed(t *testing.T) {
	for _, status := range []types.StackStatus{"CREATE_COMPLETE", "DELETE_COMPLETE"} {
		f := newFixture(t)
		f.expect(create, f.as(firstStack, "db", "x_"))
		f.stacks.statuses[firstStack] = status
		before := f.tables()

		taken := f.as(secondStack, "db", "x_")
		f.expect(create, taken, "db.x_deletions_raw", firstStack, "another TablePrefix", "drop its tables and view")
		if m, err := archive.LoadManifest(t.Context(), f.archive); err != nil || m.Stored() {
			t.Errorf("the refused stack wrote archive.json, or: %v", err)
		}
		f.expect(remove, taken)
		f.expectUnchanged(before)
		f.expect(create, f.as(secondStack, "db", "y_"))

		for _, name := range []string{"x_deletions", "x_deletions_outlying", "x_deletions_raw"} {
			_, err := f.glue.DeleteTable(t.Context(), &glue.DeleteTableInput{DatabaseName: new("db"), Name: &name})
			f.check(err)
		}
		f.expect(update, taken)
	}
}

func TestATableThatNoStackMadeIsNeverTouched(t *testing.T) {
	for _, c := range []struct{ database, prefix, name, folder string }{
		{"db", "", "deletions_raw", "one"}, // by ttlarchive schema, over the same archive
		{"db", "", "deletions", "one"},
		{ownDatabase, "x_", "x_deletions_raw", "one"},
		{ownDatabase, "", "deletions_raw", "other"},
		{ownDatabase, "", "deletions", "one"},
	} {
		f := newFixture(t)
		f.addUnmarked(c.database, c.name, "s3://"+storetest.Bucket+"/"+c.folder+"/data/")
		before := f.tables()
		taken := f.as(firstStack, c.database, c.prefix)
		f.expect(create, taken, c.database+"."+c.name+" is not marked", "another TablePrefix")
		f.expect(remove, taken)
		f.expectUnchanged(before)

		free := f.as(firstStack, c.database, "free_")
		f.expect(create, free)
		f.expect(update, taken, "is not marked")
		f.expect(update, free) // the rollback
		f.expect(remove, free)
		f.expectUnchanged(before)
	}
}

func TestTablesFromBeforeMarksAreTheirStacks(t *testing.T) {
	released := func() (*fixture, changes) {
		f := newFixture(t)
		deployed := f.as(firstStack, ownDatabase, "")
		f.addUnmarked(ownDatabase, "deletions_raw", f.archive.URL("data"))
		f.addUnmarked(ownDatabase, "deletions", "")
		f.sent[f.stack] = f.properties(deployed)
		return f, deployed
	}

	f, deployed := released()
	f.expect(remove, deployed)
	f.expectTables()

	f, deployed = released()
	deployed["ArchiveUrl"] = f.archive.URL("moved")
	f.expect(update, deployed)
	if marks := strings.Count(f.tables(), firstStack); marks != 3 {
		t.Errorf("%d are marked, want the tables and the view", marks)
	}

	f, _ = released()
	f.expect(update, f.as(firstStack, "db", "x_"))
	f.expectTables("db.x_deletions")
}

// CloudFormation would delete the database, and the second stack's tables, with the first stack.
func TestAStacksOwnDatabaseIsNotShared(t *testing.T) {
	f := newFixture(t)
	f.expect(create, f.as(firstStack, ownDatabase, ""))
	f.expect(create, f.as(secondStack, ownDatabase, "x_"), "/51af3dc0-", "create a database to share")
	givenAsExisting := f.as(firstStack, ownDatabase, "")
	givenAsExisting["SharedDatabase"] = "true"
	f.expect(update, givenAsExisting, "create a database to share")
	f.expectTables(ownDatabase + ".deletions")
}

func TestAChangeOfNamesMovesTheTablesAndRollsBack(t *testing.T) {
	for _, to := range []catalog.Names{{Database: "db", Prefix: "b_"}, {Database: "other", Prefix: "a_"}} {
		f := newFixture(t)
		deployed := f.as(firstStack, "db", "a_")
		f.expect(create, deployed)
		f.expect(update, f.as(firstStack, to.Database, to.Prefix))
		f.expectTables(to.Database + "." + to.View())
		if names := catalog.NamesOf(f.manifest()); names != to {
			t.Errorf("archive.json names %+v, want %+v", names, to)
		}
		f.expect(update, deployed)
		f.expectTables("db.a_deletions")
	}
}

func TestARefusedChangeOfNamesKeepsBothStacksTables(t *testing.T) {
	f := newFixture(t)
	f.expect(create, f.as(secondStack, "db", "b_"))
	deployed := f.as(firstStack, "db", "a_")
	f.expect(create, deployed)
	before := f.tables()
	f.expect(update, f.as(firstStack, "db", "b_"), secondStack)
	f.expectUnchanged(before)
	if prefix := f.manifest().TablePrefix; prefix != "a_" {
		t.Errorf("archive.json has the prefix %q", prefix)
	}
	f.expect(update, deployed)
	f.expectTables("db.a_deletions", "db.b_deletions")
}

func TestOldTablesThatCannotBeDroppedAreLogged(t *testing.T) {
	f := newFixture(t)
	f.expect(create, f.as(firstStack, "db", "a_"))
	f.failGlue("DeleteTable", &gluetypes.AccessDeniedException{})
	f.expect(update, f.as(firstStack, "db", "b_"))
	if !strings.Contains(f.logged.String(), `["a_deletions_raw","a_deletions_outlying","a_deletions"]`) {
		t.Errorf("the log is %s", &f.logged)
	}
}

func TestARollbackGoesWithoutNamesThatWereTakenMeanwhile(t *testing.T) {
	f := newFixture(t)
	f.expect(create, f.as(firstStack, "db", "a_"))
	failing := f.as(firstStack, "db", "b_")
	failing["Deletes"] = "all"
	f.expect(update, failing)
	f.expect(create, f.as(secondStack, "db", "a_"))

	f.stacks.statuses[firstStack] = types.StackStatusUpdateRollbackInProgress
	f.expect(update, f.as(firstStack, "db", "a_"))
	f.expectTables("db.a_deletions")
	if strings.Contains(f.tables(), firstStack) || f.manifest().Settings.Deletes != "ttl" ||
		!strings.Contains(f.logged.String(), "rolled back without") {
		t.Errorf("Glue holds %s, archive.json is %+v, and the log is %s", f.tables(), f.manifest(), &f.logged)
	}
}

func TestOfTwoRacingDeploysOneGetsBothNames(t *testing.T) {
	f := newFixture(t)
	rival := newFixture(t)
	var won string
	f.beforeFirst("CreateTable", func() {
		resource := catalog.Resource{S3: rival.s3, Glue: &f.glue, Stacks: &rival.stacks}
		rival.connect = func(context.Context) (*catalog.Resource, error) { return &resource, nil }
		rival.expect(create, rival.as(secondStack, "db", "x_"))
		won = f.tables()
	})
	lost := f.as(firstStack, "db", "x_")
	f.expect(create, lost, secondStack)
	f.expect(remove, lost)
	f.expectUnchanged(won)
}

func TestAViewThatAppearsDuringADeployIsKept(t *testing.T) {
	f := newFixture(t)
	var theirs string
	f.beforeFirst("CreateTable", func() {
		f.addUnmarked("db", "deletions", "")
		theirs = f.tables()
	})
	f.expect(create, nil, "db.deletions is not marked")
	f.expect(remove, nil)
	f.expectUnchanged(theirs)
}

func TestAMissingDatabaseIsNamed(t *testing.T) {
	f := newFixture(t)
	f.failGlue("CreateTable", &gluetypes.EntityNotFoundException{})
	f.expect(create, nil, "no database db", "correct ExistingDatabase")
}
