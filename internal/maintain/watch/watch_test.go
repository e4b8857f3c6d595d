package watch

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatch"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatchlogs"
	"github.com/aws/aws-sdk-go-v2/service/lambda"

	"ttlarchive/internal/format"
	"ttlarchive/internal/maintain"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
)

// e2e/faults_test.go also plays each fault beside the alarm that it must match.

var noon = time.Date(2026, 11, 2, 12, 0, 0, 0, time.UTC)

func archiveOf(t *testing.T, objects map[string]string) store.Store {
	archive := new(storetest.Memory)
	for key, content := range objects {
		if err := archive.Create(t.Context(), key, strings.NewReader(content)); err != nil {
			t.Fatal(err)
		}
	}
	return archive
}

// deniedWatcher may look at nothing but an archive with these objects.
func deniedWatcher(t *testing.T, objects map[string]string) *Watcher {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusForbidden)
	}))
	t.Cleanup(server.Close)
	cfg := aws.Config{Region: "us-east-1", BaseEndpoint: &server.URL, Credentials: aws.AnonymousCredentials{}}
	return &Watcher{
		Lambda: lambda.NewFromConfig(cfg), CloudWatch: cloudwatch.NewFromConfig(cfg),
		Logs: cloudwatchlogs.NewFromConfig(cfg), Archive: archiveOf(t, objects),
		MappingID: "mapping-1", ArchiverFunction: "archiver-1", ArchiverLogGroup: "group-1",
	}
}

const dataFile = "data/dt=2026-11-02/rows.parquet"

func TestBlindWatcherFailsTheSecondRunAndNamesEachCause(t *testing.T) {
	for _, memory := range []string{"", "{", "null", `{"MaintainerFailing":7}`} {
		w := deniedWatcher(t, map[string]string{dataFile: "rows", format.StateKey: memory})
		if faults, failure := w.Judge(t.Context(), noon, maintain.Report{}, nil); faults != nil || failure == nil {
			t.Errorf("memory %q: the first run gives %v and %v, want only a failure", memory, faults, failure)
		}
		faults, _ := w.Judge(t.Context(), noon.Add(time.Hour), maintain.Report{}, errors.New("a job failed"))
		for _, want := range []string{
			"mapping-1", "Errors of archiver-1", "Throttles", "IteratorAge", "DestinationDeliveryFailures",
			"Invocations", "group-1", "a job failed", "docs/runbook.md#maintainerfailing",
		} {
			if !strings.Contains(fmt.Sprint(faults), want) {
				t.Errorf("memory %q: the second run gives %v, want %q in it", memory, faults, want)
			}
		}
	}
}

func TestFailureThatCannotBeRememberedIsAFaultAtOnce(t *testing.T) {
	storetest.Sweep(t, func(t *testing.T, fault *storetest.Fault) {
		w := deniedWatcher(t, map[string]string{dataFile: "rows"})
		archive := w.Archive
		w.Archive = fault.Wrap(archive)
		faults, _ := w.Judge(t.Context(), noon, maintain.Report{}, nil)
		if _, _, err := archive.Get(t.Context(), format.StateKey); faults == nil && err != nil {
			t.Errorf("the failure is neither a fault nor remembered: %v", err)
		}
	})
}

func TestArchiveWithoutRowsGetsOnlyWhatARollbackRemoves(t *testing.T) {
	w := deniedWatcher(t, nil)
	faults, _ := w.Judge(t.Context(), noon, maintain.Report{}, nil)
	objects, err := store.Collect(w.Archive.List(t.Context(), ""))
	if err != nil || len(objects) != 1 || objects[0].Key != format.StateKey {
		t.Errorf("got the faults %v and the objects %v (%v), want only %s", faults, objects, err, format.StateKey)
	}
}
