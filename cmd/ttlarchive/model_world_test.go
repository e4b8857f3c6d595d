package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatch"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/format"
	"ttlarchive/internal/maintain"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
	"ttlarchive/internal/ui"
	"ttlarchive/internal/verify/audit"
	"ttlarchive/internal/verify/audit/audittest"
)

// history is an account with one archive in a versioned bucket, and the oracle that follows what is done to it.
type history struct {
	*oracle

	t              *testing.T
	versioned      storetest.Versioned
	bucket, inputs store.Store
	stores         map[string]store.Store
	// backups has the bucket's objects as each step left them.
	backups []*storetest.Memory
	// markers has every marker and tombstone that was ever stored.
	markers map[string]bool
	reader  *archive.Reader

	iceberg, hasForeignRows bool

	typed      []string
	lastOutput string
	failure    *modelFailure
}

// bucketAt gives a store the URL by which commands name it.
type bucketAt struct {
	store.Store
	root string
}

func (b bucketAt) URL(key string) string { return b.root + key }

func newHistory(t *testing.T) *history {
	time.Sleep(time.Until(modelStart))
	h := &history{oracle: newOracle(), t: t, markers: map[string]bool{}}
	h.bucket = bucketAt{&h.versioned, "s3://archive/"}
	h.inputs = bucketAt{new(storetest.Memory), "s3://inputs/"}
	h.stores = map[string]store.Store{"s3://archive": h.bucket, "s3://inputs": h.inputs}
	h.deploy()
	h.reader = archive.NewReader(archivetest.Open(t, h.bucket))
	h.backups = append(h.backups, h.versioned.Memory.Clone())
	return h
}

func (h *history) log(line string, args ...any) {
	h.typed = append(h.typed, fmt.Sprintf("%2d  ", len(h.backups))+fmt.Sprintf(line, args...))
}

func (h *history) settings() settings.Text {
	text := settings.Text{
		PartitionKey: "PK", SortKey: "SK", Columns: "User:string,Kind:string",
		ExcludeAttributes: h.exclude, RetentionDays: strconv.Itoa(h.retention), RetentionRules: h.rules.String(),
	}
	if h.skip != "" {
		text.Skip = "Kind=" + h.skip
	}
	if h.iceberg {
		text.Iceberg = settings.On
	}
	return text
}

func (h *history) deploy() { h.storeSettings(h.bucket, h.settings()) }

func (h *history) storeSettings(in store.Store, text settings.Text) {
	parsed, err := settings.Parse(text)
	archivetest.Must(h.t, err)
	_, err = archive.UpdateManifest(h.t.Context(), in, func(m *archive.Manifest) error {
		m.Table = modelTable
		m.Cover(firstDeletion)
		return m.Apply(h.t.Context(), in, parsed)
	})
	if err != nil {
		h.fail("a deploy fails", "%v", err)
	}
}

// deliver is the archiver, which only puts, and knows nothing of the archive.
func (h *history) deliver(to store.Store, text settings.Text, batch []sighting) {
	if len(batch) > 0 {
		archivetest.Must(h.t, archivetest.Deliver(h.t, to, text, textsOf(batch)...))
	}
}

func (h *history) maintainer() *maintain.Maintainer {
	rules, err := settings.ParseRules(h.rules.String())
	archivetest.Must(h.t, err)
	return &maintain.Maintainer{
		Archive:        h.bucket,
		Failures:       new(storetest.Memory),
		RetentionDays:  h.retention,
		RetentionRules: rules,
		CheckStream:    func(context.Context) (string, error) { return "", nil },
		Audit: audit.Options{
			CloudWatch: cloudwatch.NewFromConfig(modelAWS),
			DynamoDB:   dynamodb.NewFromConfig(modelAWS),
		},
	}
}

// modelAWS answers in the process, and so reaches no network.
var modelAWS = aws.Config{
	Region: "us-east-1", Credentials: aws.AnonymousCredentials{}, HTTPClient: modelServices{},
	BaseEndpoint: new("http://127.0.0.1"), RetryMaxAttempts: 1,
}

type modelServices struct{}

func (modelServices) Do(request *http.Request) (*http.Response, error) {
	reply := httptest.NewRecorder()
	switch {
	case strings.HasSuffix(request.URL.Path, "GetMetricData"):
		audittest.CloudWatch(deletedByHour).ServeHTTP(reply, request)
	case strings.HasSuffix(request.Header.Get("X-Amz-Target"), "DescribeTable"):
		fmt.Fprintf(reply, `{"Table":{"TableName":%q}}`, modelTable)
	default:
		return nil, fmt.Errorf("the model has no answer to %s %s", request.Method, request.URL)
	}
	return reply.Result(), nil
}

func deletedByHour(audittest.Query) (map[time.Time]float64, error) {
	points := map[time.Time]float64{}
	for _, l := range lives {
		if l.deleted.Before(time.Now()) {
			points[l.deleted]++
		}
	}
	return points, nil
}

// execute runs a command on the archive, unless it names another. Wrong usage is never expected.
func (h *history) execute(stdin string, args ...string) (stdout string, _ error) {
	if !slices.Contains(args, "--archive") {
		args = slices.Concat(args, []string{"--archive", "s3://archive"})
	}
	var out, said bytes.Buffer
	a := &app{
		stdin: strings.NewReader(stdin), Printer: ui.Printer{Stdout: &out, Stderr: &said},
		target: target{aws: &modelAWS, stores: h.stores},
	}
	code := a.execute(h.t.Context(), args)
	h.lastOutput = out.String() + said.String()
	if code == exitUsage && !h.settingsLost() {
		h.fail(args[0]+" exits 2", "%s", h.lastOutput)
	}
	if code != 0 {
		return out.String(), fmt.Errorf("exit %d: %s", code, h.lastOutput)
	}
	return out.String(), nil
}

// pipe runs a command as a step of the history.
func (h *history) pipe(stdin string, args ...string) error {
	line := "ttlarchive " + strings.Join(args, " ")
	if stdin != "" {
		line = "echo '" + stdin + "' | " + line
	}
	_, err := h.execute(stdin, args...)
	if err != nil {
		line += "   # fails"
	}
	h.log("%s", line)
	return err
}

func (h *history) run(args ...string) error { return h.pipe("", args...) }

// write runs a command that writes, and reports whether it succeeded.
func (h *history) write(args ...string) bool { return h.judgeWriter(args[0], h.run(args...)) }

// judgeWriter reports whether a writer succeeded. It must, in a sound archive, and must not without the settings.
func (h *history) judgeWriter(who string, err error) bool {
	switch {
	case h.lackedSettings() && (err == nil || !h.settingsLost()):
		h.fail(who+" writes without the settings", "%s", h.lastOutput)
	case h.lackedSettings():
		before := archivetest.Keys(h.t, h.backups[len(h.backups)-1], format.DataPrefix)
		if after := archivetest.Keys(h.t, h.bucket, format.DataPrefix); !slices.Equal(before, after) {
			h.fail(who+" writes without the settings", "the files were %q, and are %q", before, after)
		}
	case err != nil && !h.damaged:
		h.fail(who+" fails in a sound archive", "%v", err)
	}
	return err == nil
}

func (h *history) settingsLost() bool { return !h.has(format.ManifestKey) }

// lackedSettings reports whether they were lost when this step began.
func (h *history) lackedSettings() bool {
	return len(archivetest.Keys(h.t, h.backups[len(h.backups)-1], format.ManifestKey)) == 0
}

func (h *history) markerLost() bool {
	for key := range h.markers {
		if !h.has(key) {
			return true
		}
	}
	return false
}

func (h *history) has(key string) bool {
	_, _, err := h.bucket.Get(h.t.Context(), key)
	return err == nil
}

func (h *history) get(from store.Store, key string) []byte {
	content, _, err := from.Get(h.t.Context(), key)
	archivetest.Must(h.t, err)
	return content
}

// put writes an object, unless it is there already as it is.
func (h *history) put(to store.Store, key string, content []byte) {
	stored, version, err := to.Get(h.t.Context(), key)
	if errors.Is(err, store.ErrNotFound) || !bytes.Equal(stored, content) {
		archivetest.Must(h.t, to.Swap(h.t.Context(), key, content, version))
	}
}

func (h *history) copyFrom(from store.Store, prefix string) {
	for _, key := range archivetest.Keys(h.t, from, prefix) {
		h.put(h.bucket, key, h.get(from, key))
	}
}
