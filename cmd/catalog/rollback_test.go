package main

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-lambda-go/cfn"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation/types"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	s3types "github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"

	"ttlarchive/internal/format"
	"ttlarchive/internal/maintain"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
)

var ownBucket = changes{"OwnBucket": "true"}

// newFailedDeploy is a stack with a versioned bucket of its own, whose creation is rolling back.
func newFailedDeploy(t *testing.T) *fixture {
	f := newFixture(t)
	f.archive = store.S3(f.s3, storetest.Bucket, "")
	_, err := f.s3.PutBucketVersioning(t.Context(), &s3.PutBucketVersioningInput{
		Bucket:                  new(storetest.Bucket),
		VersioningConfiguration: &s3types.VersioningConfiguration{Status: s3types.BucketVersioningStatusEnabled},
	})
	f.check(err)
	f.expect(create, ownBucket)
	f.stacks.statuses[f.stack] = types.StackStatusRollbackInProgress
	return f
}

func (f *fixture) putObject(key, content string) {
	f.Helper()
	input := &s3.PutObjectInput{Bucket: new(storetest.Bucket), Key: &key, Body: strings.NewReader(content)}
	_, err := f.s3.PutObject(f.Context(), input)
	f.check(err)
}

// addDeleteMarker does what aws s3 rm does.
func (f *fixture) addDeleteMarker(key string) {
	f.Helper()
	_, err := f.s3.DeleteObject(f.Context(), &s3.DeleteObjectInput{Bucket: new(storetest.Bucket), Key: &key})
	f.check(err)
}

// versions lists the key and id of each version and delete marker in the bucket.
func (f *fixture) versions() []string {
	f.Helper()
	page, err := f.s3.ListObjectVersions(f.Context(), &s3.ListObjectVersionsInput{Bucket: new(storetest.Bucket)})
	f.check(err)
	var versions []string
	for _, version := range page.Versions {
		versions = append(versions, *version.Key+" "+*version.VersionId)
	}
	for _, marker := range page.DeleteMarkers {
		versions = append(versions, *marker.Key+" "+*marker.VersionId)
	}
	return versions
}

func TestAFailedFirstDeployEmptiesItsBucket(t *testing.T) {
	f := newFailedDeploy(t)
	f.addDeleteMarker(format.ManifestKey)
	f.expect(create, ownBucket)
	f.putObject(format.StateKey, `{"format":1}`)
	if versions := f.versions(); len(versions) != 5 {
		t.Fatalf("the bucket holds %v, want four versions and a delete marker", versions)
	}
	// Glue's failure must not keep the bucket.
	f.glue.Before = func(string) error { return &smithy.GenericAPIError{Code: "InternalServiceException"} }
	f.expect(remove, ownBucket)
	if left := f.versions(); len(left) > 0 {
		t.Errorf("the bucket still holds %v\n%s", left, &f.logged)
	}

	f.glue.Before = nil
	f.stack = stackARN + "one/2"
	f.expect(create, changes{"OwnBucket": "true", "Database": "second"})
}

func TestANestedStackEmptiesItsBucketOnlyIfItsRootIsUndoingIt(t *testing.T) {
	for status, emptied := range map[types.StackStatus]bool{
		"ROLLBACK_IN_PROGRESS":                         true,
		"UPDATE_ROLLBACK_COMPLETE_CLEANUP_IN_PROGRESS": true,
		"UPDATE_COMPLETE_CLEANUP_IN_PROGRESS":          false,
		"DELETE_IN_PROGRESS":                           false,
	} {
		f := newFailedDeploy(t)
		f.stacks.root = new(stackARN + "app/1")
		f.stacks.statuses[*f.stacks.root] = status
		f.stacks.statuses[f.stack] = types.StackStatusDeleteInProgress
		f.expect(remove, ownBucket)
		if left := f.versions(); (len(left) == 0) != emptied {
			t.Errorf("under a root in %s, the bucket holds %v", status, left)
		}
	}
}

func TestAFailedFirstDeployCleansUpAfterTheMaintainer(t *testing.T) {
	withIceberg := changes{"OwnBucket": "true", "Iceberg": "on"}
	for _, hasRows := range []bool{false, true} {
		f := newFailedDeploy(t)
		f.expect(create, withIceberg)
		maintainer := maintain.Maintainer{
			Archive: f.archive, Failures: new(storetest.Memory), Glue: &f.glue,
			CheckStream: func(context.Context) (string, error) { return "", nil },
		}
		_, err := maintainer.Run(t.Context())
		f.check(err)
		if f.glue.Table("db", "deletions_iceberg") == nil {
			t.Fatalf("the maintainer has made no Iceberg table, only %v", f.versions())
		}
		var want []string
		if hasRows {
			f.addFile(someDay, "ID")
			want = f.versions()
		}
		f.expect(remove, withIceberg)
		if left := f.versions(); !slices.Equal(left, want) || f.glue.Table("db", "deletions_iceberg") != nil {
			t.Errorf("the bucket holds %v, want %v, and no table in Glue\n%s", left, want, &f.logged)
		}
	}
}

func TestAFailedFirstDeployWaitsOutA404(t *testing.T) {
	f := newFailedDeploy(t)
	f.notFound.Store(2)
	f.expect(remove, ownBucket)
	if left := f.versions(); len(left) > 0 {
		t.Errorf("the bucket still holds %v\n%s", left, &f.logged)
	}
}

func TestDeleteRemovesNothingFromAnyOtherArchive(t *testing.T) {
	dataKey := format.DataName{Day: someDay}.Key()
	for name, c := range map[string]struct {
		prepare   func(*fixture)
		ownBucket string
	}{
		"a row":             {func(f *fixture) { f.addFile(someDay, "ID") }, "true"},
		"quarantine":        {func(f *fixture) { f.putObject(format.QuarantinePrefix+"a.json", "{}") }, "true"},
		"an erasure marker": {func(f *fixture) { f.putObject(format.ErasurePrefix+"a.json", "{}") }, "true"},
		"an engine's rows":  {func(f *fixture) { f.putObject("iceberg/data/a.parquet", "rows") }, "true"},
		"a noncurrent row": {func(f *fixture) {
			f.putObject(dataKey, "rows")
			f.addDeleteMarker(dataKey)
		}, "true"},
		"another stack's": {func(f *fixture) {
			f.putObject(format.ManifestKey, `{"format":1,"stack":"`+stackARN+`two/1"}`)
		}, "true"},
		"a damaged archive.json": {func(f *fixture) { f.putObject(format.ManifestKey, "{") }, "true"},
		"an existing bucket":     {func(*fixture) {}, "false"},
		"an earlier template":    {func(*fixture) {}, ""},
		"a plain deletion":       {func(f *fixture) { f.stacks.statuses[f.stack] = "DELETE_IN_PROGRESS" }, "true"},
		"an unknown status": {
			func(f *fixture) { f.stacks.err = &smithy.GenericAPIError{Code: "Throttling"} }, "true",
		},
	} {
		f := newFailedDeploy(t)
		c.prepare(f)
		before := f.versions()
		f.expect(remove, changes{"OwnBucket": c.ownBucket})
		if after := f.versions(); !slices.Equal(after, before) {
			t.Errorf("%s: the bucket went from %v to %v", name, before, after)
		}
	}
}

func TestAStackReadsFormat3OnlyIfItCannotRollBackToFunctionsThatDoNot(t *testing.T) {
	newer, older := changes{"ReadsFormat": "3"}, changes{"ReadsFormat": ""}
	f := newFixture(t)
	for i, deploy := range []struct {
		kind     cfn.RequestType
		template changes
		want     int
	}{
		{cfn.RequestCreate, newer, 3},
		{cfn.RequestUpdate, older, 0},
		{cfn.RequestUpdate, newer, 0},
		{cfn.RequestUpdate, newer, 3},
	} {
		f.expect(deploy.kind, deploy.template)
		if m := f.manifest(); m.StackReads != deploy.want || m.Format != 2 {
			t.Errorf("after deploy %d, the stack reads %d and the format is %d", i, m.StackReads, m.Format)
		}
	}
}
