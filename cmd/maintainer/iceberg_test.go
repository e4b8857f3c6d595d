package main

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/glue"
	"github.com/aws/aws-sdk-go-v2/service/glue/types"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/catalog"
	"ttlarchive/internal/catalog/catalogtest"
	"ttlarchive/internal/catalog/iceberg"
	"ttlarchive/internal/catalog/iceberg/icebergtest"
	"ttlarchive/internal/compact"
	"ttlarchive/internal/format"
	"ttlarchive/internal/load/replay/replaytest"
	"ttlarchive/internal/maintain"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/stepfn/stepfntest"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
	"ttlarchive/internal/verify"
)

const (
	database     = "db"
	icebergTable = "deletions_iceberg"
)

// inBucket gives a store the URLs that Glue would hold.
type inBucket struct{ store.Store }

func (inBucket) URL(key string) string { return "s3://bucket/" + key }

// icebergStack is a stack with Iceberg=on. It fails the test if a file is deleted while Glue's table names it.
type icebergStack struct {
	*busyStack
	glue catalogtest.Glue
}

func withIcebergStack(t *testing.T, test func(*icebergStack)) {
	archivetest.Simulate(t, func(t *testing.T) {
		s := &icebergStack{busyStack: &busyStack{T: t, maintainer: newMaintainer(t, new(replaytest.Shard))}}
		s.stored = storetest.Hooked{Store: inBucket{new(storetest.Memory)}, Before: s.guard}
		s.maintainer.Archive = s.stored
		s.maintainer.Glue = &s.glue
		s.deploy(settings.Text{Iceberg: settings.On})
		s.feed(oldDay)
		test(s)
	})
}

func (s *icebergStack) deploy(text settings.Text) {
	stack := arn.ARN{Partition: "aws", Service: "cloudformation", Resource: "stack/one/1"}
	parsed, err := settings.Parse(text)
	must(s.T, err)
	_, err = archive.UpdateManifest(s.Context(), s.stored, func(m *archive.Manifest) error {
		m.Database = database
		return catalog.Deploy(s.Context(), m, s.stored, stack.String(), "", parsed)
	})
	must(s.T, err)
	claim := catalog.Claim{Names: catalog.Names{Database: database}, Stack: stack, ArchiveURL: s.stored.URL("")}
	must(s.T, catalog.Upsert(s.Context(), &s.glue, claim, nil, oldDay))
}

func (s *icebergStack) location() string {
	entry := s.glue.Table(database, icebergTable)
	if entry == nil {
		return ""
	}
	return entry.Parameters["metadata_location"]
}

func (s *icebergStack) guard(op storetest.Op, key string) error {
	if op != storetest.Delete || !strings.HasPrefix(key, format.DataPrefix) {
		return nil
	}
	snapshot, err := icebergtest.Read(s.Context(), s.stored, s.location())
	if err == nil && slices.Contains(snapshot.Keys, key) {
		s.Errorf("%s is deleted while the table in Glue names it", key)
	}
	return nil
}

func (s *icebergStack) runWell() {
	s.Helper()
	_, line := s.runHour()
	s.expect(line, "!ERROR")
}

func (s *icebergStack) expectRows(want int) {
	s.Helper()
	if got := icebergtest.ExpectRows(s, s.stored); got != want {
		s.Errorf("the table has %d rows, want %d", got, want)
	}
	if head := icebergtest.Head(s.Context(), s.stored); s.location() != head {
		s.Errorf("Glue points at %q, want %q", s.location(), head)
	}
}

// open opens the archive as a command does.
func (s *icebergStack) open(client catalog.Glue) *archive.Archive {
	return archivetest.Open(s, s.stored, iceberg.InGlue(client))
}

// expectFinding takes empty words for none.
func (s *icebergStack) expectFinding(words string) {
	s.Helper()
	report, err := verify.Run(s.Context(), s.open(&s.glue), verify.Options{})
	must(s.T, err)
	isMeant := func(problem *store.Problem) bool { return strings.Contains(problem.Error(), words) }
	if slices.ContainsFunc(report.Problems, isMeant) != (words != "") {
		s.Errorf("verify finds %q, want %q", report.Problems, words)
	}
}

func (s *icebergStack) dropEntry() {
	_, err := s.glue.DeleteTable(s.Context(), &glue.DeleteTableInput{
		DatabaseName: new(database), Name: new(icebergTable),
	})
	must(s.T, err)
}

func (s *icebergStack) createEntry(location string) {
	entry := &types.TableInput{Name: new(icebergTable), Parameters: map[string]string{"metadata_location": location}}
	_, err := s.glue.CreateTable(s.Context(), &glue.CreateTableInput{DatabaseName: new(database), TableInput: entry})
	must(s.T, err)
}

func TestTheTableInGlueFollowsEachJobOfTheMaintainer(t *testing.T) {
	withIcebergStack(t, func(s *icebergStack) {
		s.feed(format.Today(time.Now()))
		s.runWell()
		s.expectRows(4)

		archivetest.PutMarker(s, s.stored, archivetest.ByKeys("k0000"), time.Now())
		s.runWell()
		s.expectRows(3)

		s.maintainer.RetentionDays = 30
		s.deploy(settings.Text{Iceberg: settings.On, RetentionDays: "30"})
		s.runWell()
		s.expectRows(2)

		s.deploy(settings.Text{})
		s.runWell()
		if left := archivetest.Keys(s, s.stored, format.IcebergPrefix); left != nil || s.location() != "" {
			s.Errorf("turning the table off has left %q, and %q in Glue", left, s.location())
		}
		archivetest.ExpectStored(s, s.stored, "k0002", "k0003")
	})
}

func TestWorkersKeepTheTableInGlue(t *testing.T) {
	withIcebergStack(t, func(s *icebergStack) {
		s.runWell()
		fake := stepfntest.New(s, s.stored)
		fake.UseGlue(&s.glue)
		s.feed(oldDay)
		archivetest.PutMarker(s, s.stored, archivetest.ByKeys("k0000"), time.Now())
		_, err := workers{fake.Client()}.StartJob(s.Context())
		must(s.T, err)
		time.Sleep(time.Minute)
		s.expectRows(3)
	})
}

func TestNoFileOfTheTableIsDeletedWhileGlueRefuses(t *testing.T) {
	withIcebergStack(t, func(s *icebergStack) {
		s.runWell()
		s.glue.Before = func(method string) error {
			if method == "UpdateTable" {
				return errors.New("refused")
			}
			return nil
		}
		archivetest.PutMarker(s, s.stored, archivetest.ByKeys("k0000"), time.Now())
		_, line := s.runHour()
		s.expect(line, "ERROR", "write db.deletions_iceberg: refused")

		s.glue.Before = nil
		s.runWell()
		s.expectRows(1)
		archivetest.ExpectStored(s, s.stored, "k0001")
	})
}

func TestAStrangersTableHoldsNothingUpUntilItIsDropped(t *testing.T) {
	withIcebergStack(t, func(s *icebergStack) {
		const theirs = "s3://theirs/1.metadata.json"
		s.createEntry(theirs)
		s.runWell()
		archivetest.PutMarker(s, s.stored, archivetest.ByKeys("k0000"), time.Now())
		s.runWell()
		archivetest.ExpectStored(s, s.stored, "k0001")
		s.expectFinding("not the archive's")
		for _, setting := range []string{settings.Off, settings.On} {
			s.deploy(settings.Text{Iceberg: setting})
			s.runWell()
			if s.location() != theirs {
				s.Errorf("with Iceberg=%s, their table points at %q", setting, s.location())
			}
		}

		s.dropEntry()
		s.runWell()
		s.expectRows(1)
		s.expectFinding("")
	})
}

func TestARepairMendsTheEntryInGlue(t *testing.T) {
	for name, location := range map[string]string{
		"dropped":      "",
		"committed to": "s3://bucket/iceberg/metadata/00002-6c1f6e4e-1b0c-4f0e-9d55-0d6d3f1a7b21.metadata.json",
	} {
		t.Run(name, func(t *testing.T) {
			withIcebergStack(t, func(s *icebergStack) {
				s.runWell()
				s.dropEntry()
				if location != "" {
					s.createEntry(location)
				}
				s.expectFinding("verify --repair --yes")
				_, err := maintain.Repair(s.Context(), s.open(&s.glue), verify.RepairOptions{Write: true})
				must(s.T, err)
				s.expectRows(2)
				s.expectFinding("")
			})
		})
	}
}

func TestTheNextRunCatchesUpWithACommandFromAnotherAccount(t *testing.T) {
	withIcebergStack(t, func(s *icebergStack) {
		s.runWell()
		before := s.location()
		s.feed(oldDay)
		guarded, _ := s.stored.(storetest.Hooked)
		s.stored = guarded.Store
		_, err := maintain.Compact(s.Context(), s.open(new(catalogtest.Glue)), compact.Options{})
		must(s.T, err)
		if s.location() != before {
			s.Fatal("the command has reached the stack's Glue")
		}
		s.runWell()
		s.expectRows(4)
	})
}
