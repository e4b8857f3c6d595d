//go:build e2e

package e2e

import (
	"debug/buildinfo"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// archiverDefaults are the function's variables in a stack deployed with every default.
var archiverDefaults = map[string]string{
	"ARCHIVE_URL": "s3://ArchiveBucket", "LOCAL_ARCHIVE_URL": "", "STACK_NAME": "My-Stack",
	"PARTITION_KEY": "SessionID", "SORT_KEY": "", "TTL_ATTRIBUTE": "ExpiresAt", "DELETES": "ttl",
	"COLUMNS_SPEC": "", "EXCLUDE_ATTRIBUTES": "", "ONLY": "", "SKIP": "",
}

// startArchiver runs the function with the template's defaults, less those that overrides replaces.
func startArchiver(t *testing.T, overrides ...string) function {
	t.Helper()
	var env []string
	for name, value := range archiverDefaults {
		env = append(env, name+"="+value)
	}
	return startFunction(t, archiverBootstrap(t), append(env, overrides...)...)
}

// ttlSampleKeys returns the partition keys in events/ttl.json, sorted.
func ttlSampleKeys(t *testing.T) []string {
	t.Helper()
	text, err := os.ReadFile(sample("ttl.json"))
	check(t, err)
	type event struct {
		Records []struct {
			DynamoDB struct {
				Keys struct{ SessionID struct{ S string } }
			}
		}
	}
	var keys []string
	for _, record := range decode[event](t, text).Records {
		keys = append(keys, record.DynamoDB.Keys.SessionID.S)
	}
	if len(keys) == 0 {
		t.Fatal("events/ttl.json holds no records")
	}
	slices.Sort(keys)
	return keys
}

func partitionKeys(rows []row) []string {
	keys := make([]string, len(rows))
	for i, r := range rows {
		keys[i], _ = r["pk"].(string)
	}
	return keys
}

func TestArchiverWritesABatchOnce(t *testing.T) {
	bucket := bucketName()
	moto(t).createBucket(t, bucket)
	archiver := startArchiver(t, "ARCHIVE_URL=s3://"+bucket)
	archiver.mustInvoke(t, sample("ttl.json"))
	archiver.mustInvoke(t, sample("ttl.json"))
	// Lambda may give a retry to another instance.
	startArchiver(t, "ARCHIVE_URL=s3://"+bucket).mustInvoke(t, sample("ttl.json"))

	dataFile := regexp.MustCompile(`^data/dt=\d{4}-\d\d-\d\d/g000000-[0-9a-f]{32}\.parquet$`)
	if objects := moto(t).keys(t, bucket); len(objects) != 1 || !dataFile.MatchString(objects[0]) {
		t.Errorf("the bucket holds %q, want one data file", objects)
	}
	want := ttlSampleKeys(t)
	if got := partitionKeys(find(t, "s3://"+bucket)); !slices.Equal(got, want) {
		t.Errorf("find shows the keys %q, want %q", got, want)
	}
	for _, key := range want {
		if strings.Contains(archiver.log(), key) {
			t.Errorf("the log holds the key %q", key)
		}
	}
}

// The role may put objects under data/ and quarantine/, and nowhere else.
func TestArchiverQuarantinesABadRecordAndGoesOn(t *testing.T) {
	bucket := bucketName()
	moto(t).createBucket(t, bucket)
	startArchiver(t, "ARCHIVE_URL=s3://"+bucket).mustInvoke(t, sample("malformed.json"))

	var folders []string
	for _, key := range moto(t).keys(t, bucket) {
		folder, _, _ := strings.Cut(key, "/")
		folders = append(folders, folder)
	}
	if want := []string{"data", "quarantine"}; !slices.Equal(slices.Compact(folders), want) {
		t.Errorf("the bucket holds %q, want objects under each of %q", moto(t).keys(t, bucket), want)
	}
}

func TestArchiverFailsUntilItCanWrite(t *testing.T) {
	bucket := bucketName()
	archiver := startArchiver(t, "ARCHIVE_URL=s3://"+bucket)
	reply, failed := archiver.invoke(t, sample("ttl.json"))
	if !failed || !strings.Contains(string(reply), "NoSuchBucket") {
		t.Fatalf("with no bucket: failed = %v with the reply %s, want a failure that gives the cause", failed, reply)
	}

	moto(t).createBucket(t, bucket)
	archiver.mustInvoke(t, sample("ttl.json"))
	if got, want := partitionKeys(find(t, "s3://"+bucket)), ttlSampleKeys(t); !slices.Equal(got, want) {
		t.Errorf("after the retry find shows the keys %q, want %q", got, want)
	}
}

func TestArchiverNamesABadSetting(t *testing.T) {
	for name, value := range map[string]string{
		"ARCHIVE_URL":        "",
		"COLUMNS_SPEC":       "UserID:text",
		"DELETES":            "everything",
		"EXCLUDE_ATTRIBUTES": "SessionID",
		"ONLY":               "Kind",
	} {
		t.Run(name, func(t *testing.T) {
			bucket := bucketName()
			moto(t).createBucket(t, bucket)
			archiver := startArchiver(t, "ARCHIVE_URL=s3://"+bucket, name+"="+value)
			reply, failed := archiver.invoke(t, sample("ttl.json"))
			if !failed {
				t.Fatalf("%s=%q was accepted: %s", name, value, reply)
			}
			if !strings.Contains(string(reply)+archiver.log(), name) {
				t.Errorf("neither the log nor the reply names %s: %s", name, reply)
			}
		})
	}
}

// Under sam local invoke the bucket's name is made up and the credentials are the user's own.
func TestSAMLocalInvokeShowsRowsAndLeavesS3Alone(t *testing.T) {
	s3 := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("the function called AWS: %s %s", r.Method, r.URL)
		w.WriteHeader(http.StatusForbidden)
	}))
	t.Cleanup(s3.Close)
	local := []string{"AWS_SAM_LOCAL=true", "AWS_ENDPOINT_URL=" + s3.URL}
	type summary struct {
		Records, Archived, Quarantined, Files int
		Skipped                               map[string]int
		Rows                                  []row
	}
	keys := ttlSampleKeys(t)

	t.Run("expiries", func(t *testing.T) {
		reply := startArchiver(t, local...).mustInvoke(t, sample("ttl.json"))
		fields := slices.Collect(maps.Keys(decode[row](t, reply)))
		for _, name := range []string{"records", "archived", "quarantined", "files", "skipped", "rows"} {
			if !slices.Contains(fields, name) {
				t.Errorf("the reply lacks %s: %s", name, reply)
			}
		}
		got := decode[summary](t, reply)
		if got.Records != len(keys) || got.Archived != len(keys) || got.Quarantined != 0 || got.Files != 1 {
			t.Errorf("the reply is %s, want %d records, all archived in one file", reply, len(keys))
		}
		archive := t.TempDir()
		ingest(t, archive, sample("ttl.json"))
		if want := find(t, archive); !reflect.DeepEqual(got.Rows, want) {
			t.Errorf("the reply's rows are\n%v\nwant those of find --json:\n%v", got.Rows, want)
		}
	})

	t.Run("skipped", func(t *testing.T) {
		reply := startArchiver(t, append(local, "SKIP=Device=phone")...).
			mustInvoke(t, sample("application-delete.json"))
		got := decode[summary](t, reply)
		if got.Skipped["application_delete"] != 1 || got.Skipped["filtered"] != 1 ||
			got.Archived+got.Files+len(got.Rows) != 0 {
			t.Errorf("the reply is %s, want one record skipped as application_delete, and the other as filtered", reply)
		}
	})

	t.Run("LOCAL_ARCHIVE_URL", func(t *testing.T) {
		archive := t.TempDir()
		startArchiver(t, append(local, "LOCAL_ARCHIVE_URL="+archive)...).mustInvoke(t, sample("ttl.json"))
		if got := partitionKeys(find(t, archive)); !slices.Equal(got, keys) {
			t.Errorf("find shows the keys %q, want %q", got, keys)
		}
	})
}

// sam local invoke gives the function the variables that the template's defaults resolve to.
func TestEverySampleGivesRowsUnderTheTemplatesDefaults(t *testing.T) {
	stack := translateTemplate(t).with(t, stackValues(""))
	env := []string{"AWS_SAM_LOCAL=true"}
	for name, value := range cfnAs[map[string]any](t, stack.property("ArchiverFunction", "Environment.Variables")) {
		if value != nil {
			env = append(env, name+"="+cfnAs[string](t, value))
		}
	}
	archiver := startFunction(t, archiverBootstrap(t), env...)

	files, err := os.ReadDir(sample(""))
	check(t, err)
	if len(files) == 0 {
		t.Fatal("events/ is empty")
	}
	for _, file := range files {
		reply := archiver.mustInvoke(t, sample(file.Name()))
		got := decode[struct {
			Quarantined int
			Rows        []row
		}](t, reply)
		hasKeylessRow := slices.ContainsFunc(got.Rows, func(r row) bool { return r["pk"] == nil })
		if len(got.Rows) == 0 || hasKeylessRow {
			t.Errorf("%s: want rows, each with its key, got %s", file.Name(), reply)
		}
		if want := file.Name() == "malformed.json"; (got.Quarantined > 0) != want {
			t.Errorf("%s: %d records are quarantined, want some = %v", file.Name(), got.Quarantined, want)
		}
	}
}

// Every linked byte is paid for in cold starts.
func TestBootstrapIsLean(t *testing.T) {
	const maxBytes = 20_000_000
	file, err := os.Stat(archiverBootstrap(t))
	check(t, err)
	if file.Size() > maxBytes {
		t.Errorf("bootstrap has %d bytes, want at most %d", file.Size(), maxBytes)
	}

	info, err := buildinfo.ReadFile(archiverBootstrap(t))
	check(t, err)
	var clients []string
	for _, module := range info.Deps {
		service, ok := strings.CutPrefix(module.Path, "github.com/aws/aws-sdk-go-v2/service/")
		if ok && !strings.HasPrefix(service, "internal/") {
			clients = append(clients, service)
		}
	}
	if !slices.Equal(clients, []string{"s3"}) {
		t.Errorf("bootstrap links the service clients %q, want only s3", clients)
	}
}
