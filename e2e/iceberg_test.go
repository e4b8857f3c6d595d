//go:build e2e

package e2e

import (
	"bytes"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/cfn"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

const everyKindOfColumn = "Name:string,Count:bigint,Ratio:double,Price:decimal(9,2),Total:decimal(18,2)," +
	"Huge:decimal(38,10),Active:boolean,SeenAt:timestamp,Tags:array<string>"

var everyKindOfType = map[string]string{
	"name": "VARCHAR", "count": "BIGINT", "ratio": "DOUBLE", "price": "DECIMAL", "total": "DECIMAL", "huge": "DECIMAL",
	"active": "BOOLEAN", "seen_at": timestampType, "tags": "VARCHAR[]",
}

// The attributes for everyKindOfColumn, and for a column that is added later.
const (
	lowValues = `"Name":{"S":"Zoë 🚲"},"Count":{"N":"-9223372036854775808"},"Ratio":{"N":"0.1"},` +
		`"Price":{"N":"-0.05"},"Total":{"N":"-9999999999999999.99"},` +
		`"Huge":{"N":"-1234567890123456789012345678.0123456789"},"Active":{"BOOL":false},` +
		`"SeenAt":{"S":"1969-12-31T23:59:59.999Z"},"Tags":{"SS":["a","b"]},"Token":{"S":"secret"},"Plan":{"S":"free"}`
	highValues = `"Name":{"S":""},"Count":{"N":"9223372036854775807"},"Ratio":{"N":"1e125"},` +
		`"Price":{"N":"9999999.99"},"Total":{"N":"0.01"},"Huge":{"N":"0.0000000001"},"Active":{"BOOL":true},` +
		`"SeenAt":{"S":"9999-12-31T23:59:59.999Z"},"Tags":{"L":[]},"Plan":{"S":"paid"}`
	unfitValues = `"Count":{"N":"9223372036854775808"},"Price":{"N":"0.001"},"SeenAt":{"S":"yesterday"}`
)

// maintainer returns a function that runs the built maintainer once, with the stack's settings at that time.
func (s *stack) maintainer(t *testing.T) func(*testing.T) {
	t.Helper()
	table := bucketName()
	failures := bucketName()
	stream, _ := failedBatch(t, table, "key")
	moto(t).createBucket(t, failures)
	return func(t *testing.T) {
		t.Helper()
		env := append(s.environment(), "FAILURE_URL=s3://"+failures, "TABLE_NAME="+table, "STREAM_ARN="+stream)
		startFunction(t, maintainerBootstrap(t), env...).mustInvoke(t, jsonFile(t, row{}))
	}
}

// keysUnder lists a folder of the stack's archive.
func (s *stack) keysUnder(t *testing.T, folder string) []string {
	t.Helper()
	return slices.DeleteFunc(moto(t).keys(t, s.bucket), func(key string) bool {
		isFolder := strings.HasSuffix(key, "/") // pyiceberg leaves one where it deletes a file
		return isFolder || !strings.HasPrefix(key, "sessions/"+folder)
	})
}

func (s *stack) deleteObject(t *testing.T, key string) {
	t.Helper()
	_, err := moto(t).s3.DeleteObject(t.Context(), &s3.DeleteObjectInput{Bucket: &s.bucket, Key: &key})
	check(t, err)
}

func dayFolder(day time.Time) string { return "data/dt=" + day.Format(time.DateOnly) }

func TestIcebergFollowsTheStack(t *testing.T) {
	s := newStack(t, map[string]string{"Iceberg": "on", "Columns": everyKindOfColumn, "ExcludeAttributes": "Token"})
	moto(t).keepVersions(t, s.bucket)
	maintain := s.maintainer(t)
	oldDay := today.AddDate(0, 0, -10)
	morning := yesterday.Add(8 * time.Hour)
	lastSecond := today.Add(-time.Second)
	c := icebergCheck{
		typed: maps.Clone(everyKindOfType),
		// The second ends on the bounds of two files, and takes only a part of one.
		filters: []deletedAtFilter{everyRow, deletedBetween(lastSecond, today), withoutTime},
	}
	// step runs a change, after which find and both readers must give the rows with these keys.
	step := func(name, keys string, change func(*testing.T)) {
		passed := t.Run(name, func(t *testing.T) {
			change(t)
			found := find(t, s.url)
			sameMembers(t, "the keys that find shows", partitionKeys(found), strings.Fields(keys))
			c.inTrino(t, s, found)
			c.inPyiceberg(t, s.url, found)
		})
		if !passed {
			t.FailNow()
		}
	}

	twice := expiry("high", lastSecond, highValues)
	step("compaction", "undated old imported low unfit high bare", func(t *testing.T) {
		s.archive(t,
			batch(t, expiry("old", oldDay, lowValues), expiry("low", morning, lowValues), twice),
			batch(t, expiry("unfit", morning, unfitValues), twice, expiry("bare", today)))
		ttlarchive(t, "import", "--archive", s.url, "--plain", "--all",
			jsonFile(t, row{"SessionID": "imported", "ExpiresAt": lastSecond.Unix(), "Count": 1}),
			jsonFile(t, row{"SessionID": "undated"}))
		maintain(t)
	})
	t.Run("a filter on deleted_at skips files", func(t *testing.T) {
		files := s.keysUnder(t, "data/")
		if len(files) != 4 {
			t.Fatalf("the archive has the files %q, want one for each of four days", files)
		}
		filters := []deletedAtFilter{
			everyRow, deletedBetween(morning, morning), withoutTime,
			deletedBetween(oldDay.Add(time.Millisecond), morning.Add(-time.Millisecond)),
		}
		wanted := [][]string{files, {files[2]}, {files[0], files[2]}, nil}
		scans := scanWithPyiceberg(t, s.url, filters...)
		for i, filter := range filters {
			opened := s.filesOpened(t, "SELECT item FROM deletions_iceberg WHERE "+filter.trino)
			sameMembers(t, "the files that Trino opens where "+filter.trino, opened, wanted[i])
			var planned []string
			for _, url := range scans[i].Files {
				planned = append(planned, strings.TrimPrefix(url, "s3://"+s.bucket+"/"))
			}
			sameMembers(t, "the files that pyiceberg opens where "+filter.pyiceberg, planned, wanted[i])
		}
	})
	step("a late duplicate", "undated old imported low unfit high bare late", func(t *testing.T) {
		s.archive(t, batch(t, twice, expiry("late", morning, highValues)))
		s.expect(t, "SELECT pk FROM deletions_iceberg WHERE pk IN ('high', 'late')", "high") // It lags.
		maintain(t)
	})
	step("a new column", "undated old imported low unfit high bare late new", func(t *testing.T) {
		// It comes first, so that an engine that went by position would fail.
		s.deploy(t, cfn.RequestUpdate, map[string]string{"Columns": "Plan:string," + everyKindOfColumn})
		s.expect(t, "SELECT count(item) FROM deletions_iceberg", "8") // The update has not reset the table.
		s.archive(t, batch(t, expiry("new", today, highValues)))
		maintain(t)
		c.typed["plan"] = "VARCHAR"
		s.expect(t, "SELECT plan FROM deletions_iceberg WHERE pk IN ('new', 'old') ORDER BY pk", "paid", "NULL")
	})
	step("a dropped column", "undated old imported low unfit high bare late new narrow", func(t *testing.T) {
		s.deploy(t, cfn.RequestUpdate, map[string]string{
			"Columns": strings.Replace(s.parameters["Columns"], "Count:bigint,", "", 1),
		})
		s.archive(t, batch(t, expiry("narrow", today, lowValues)))
		maintain(t)
		delete(c.typed, "count")
	})
	step("an erasure", "undated old imported low unfit high bare new narrow", func(t *testing.T) {
		ttlarchive(t, "erase", "--archive", s.url, "--pk", "late", "--yes")
		if snapshots := s.query(t, `SELECT * FROM "deletions_iceberg$snapshots"`).values; len(snapshots) != 1 {
			t.Errorf("Trino can travel to the snapshots %v, want only the current one", snapshots)
		}
	})
	step("retention", "undated imported low unfit high bare new narrow", func(t *testing.T) {
		s.deploy(t, cfn.RequestUpdate, map[string]string{"RetentionDays": "3"})
		maintain(t)
	})
	step("a repair", "undated old imported low unfit high bare new narrow", func(t *testing.T) {
		// One file is lost, and the day that retention deleted is wanted again.
		s.deleteObject(t, s.keysUnder(t, dayFolder(yesterday))[0])
		s.deploy(t, cfn.RequestUpdate, map[string]string{"RetentionDays": "365"})
		if r, err := trino(t).run(t.Context(), s.database, "SELECT item FROM deletions_iceberg"); err == nil {
			t.Errorf("without one of the files Trino gives %d rows, want an error", len(r.values))
		}
		ttlarchive(t, "verify", "--archive", s.url, "--repair", "--yes")
	})
	t.Run("turning it off", func(t *testing.T) {
		files := s.keysUnder(t, "data/")
		s.deploy(t, cfn.RequestUpdate, map[string]string{"Iceberg": "off"})
		maintain(t)
		s.expect(t, "SHOW TABLES", "deletions", "deletions_outlying", "deletions_raw")
		sameMembers(t, "the table's metadata", s.keysUnder(t, "iceberg/"), nil)
		sameMembers(t, "the data files", s.keysUnder(t, "data/"), files)
	})
}

// firstRelease is an archive that the first release wrote. It has a merged file, new files and erasure markers.
var firstRelease = os.DirFS(filepath.Join(checkout, "cmd/ttlarchive/testdata/archives/format1/archive"))

var firstReleaseCheck = icebergCheck{
	typed: map[string]string{
		"owner_id": "VARCHAR", "grams": "BIGINT", "ratio": "DOUBLE", "fee": "DECIMAL", "order_total": "DECIMAL",
		"serial": "DECIMAL", "fragile": "BOOLEAN", "sent_at": timestampType, "labels": "VARCHAR[]",
		"carrier": "VARCHAR",
	},
	filters: []deletedAtFilter{
		everyRow, withoutTime,
		// The day of the merged file, whose milliseconds Iceberg's Java reader would misread.
		deletedBetween(time.Date(2024, 3, 1, 0, 0, 0, 0, time.UTC), time.Date(2024, 3, 1, 23, 59, 59, 0, time.UTC)),
	},
}

func TestIcebergOverAStacksOldArchive(t *testing.T) {
	s := undeployedStack(t, newDatabase(t))
	check(t, fs.WalkDir(firstRelease, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || entry.Name() == ".lock" {
			return err
		}
		content, err := fs.ReadFile(firstRelease, name)
		if err != nil {
			return err
		}
		_, err = moto(t).s3.PutObject(t.Context(), &s3.PutObjectInput{
			Bucket: &s.bucket, Key: new("sessions/" + name), Body: bytes.NewReader(content),
		})
		return err
	}))
	manifest, err := fs.ReadFile(firstRelease, "archive.json")
	check(t, err)
	stored := decode[struct{ Settings map[string]string }](t, manifest).Settings
	s.deploy(t, cfn.RequestCreate, map[string]string{
		"TableName": "Parcels", "PartitionKey": "Locker", "SortKey": "Slot", "TtlAttribute": "Until", "Deletes": "all",
		"ExcludeAttributes": "Pin", "Columns": stored["columns"],
	})
	before := partitionKeys(find(t, s.url))

	s.deploy(t, cfn.RequestUpdate, map[string]string{"Iceberg": "on"})
	s.maintainer(t)(t)
	found := find(t, s.url)
	// The maintainer also replays the quarantine.
	sameMembers(t, "the keys that find shows", partitionKeys(found), append(before, "mended"))
	firstReleaseCheck.inTrino(t, s, found)
	firstReleaseCheck.inPyiceberg(t, s.url, found)
}

func TestIcebergOverAnOldDirectory(t *testing.T) {
	archive := filepath.Join(t.TempDir(), "the team's archive")
	check(t, os.CopyFS(archive, firstRelease))
	before := partitionKeys(find(t, archive))
	ttlarchive(t, "compact", "--archive", archive, "--iceberg", "on")
	found := find(t, archive) // A rewritten file has also got the columns that were added after it.
	sameMembers(t, "the keys that find shows", partitionKeys(found), before)
	firstReleaseCheck.inPyiceberg(t, archive, found)

	moved := filepath.Join(t.TempDir(), "Zoë's 100%41")
	check(t, os.Rename(archive, moved))
	ttlarchive(t, "compact", "--archive", moved)
	firstReleaseCheck.inPyiceberg(t, moved, found)
}
