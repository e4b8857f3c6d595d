package restore

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"

	"ttlarchive/internal/aws/livetable"
	"ttlarchive/internal/aws/tablewrite"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/item/itemtest"
	"ttlarchive/internal/restore/restoretest"
	"ttlarchive/internal/ui"
)

func init() {
	tablewrite.FirstPause = time.Millisecond
	tablewrite.LongestPause = 2 * time.Millisecond
}

// randomJob restores the keys secret-0 and up, each with a random map as its value.
func randomJob(t *testing.T, endpoint string, items int, seed uint64) *Job {
	t.Helper()
	config := aws.Config{
		Region: "us-east-1", BaseEndpoint: &endpoint,
		Credentials: credentials.NewStaticCredentialsProvider("test", "test", ""),
	}
	table, err := openTable(t.Context(), config, "Sessions", "ExpiresAt")
	if err != nil {
		t.Fatal(err)
	}
	rows := func(_ context.Context, use func(*format.Row, string) error) (err error) {
		r := rand.New(rand.NewPCG(seed, 0))
		for i := 0; i < items && err == nil; i++ {
			key := fmt.Sprint("secret-", i)
			text := fmt.Sprintf(`{"SessionID":{"S":%q},"seed":{"N":"%d"},"v":{"M":%s}}`, key, seed, itemtest.Random(r))
			image := itemtest.Decode(t, text).Root()
			err = use(&format.Row{
				PK: []byte(key), Item: image.AppendPlain(nil), ItemTypes: image.AppendTypes(nil),
				Layout: &format.Layout{Keys: table.Keys},
			}, "")
		}
		return err
	}
	return &Job{table: table, rows: rows}
}

func ignore(Rejection) error { return nil }

func wantOutcome(t *testing.T, job *Job, want Outcome) (rejected []Rejection) {
	t.Helper()
	got, err := job.write(t.Context(), func(r Rejection) error {
		rejected = append(rejected, r)
		return nil
	})
	if got != want || err != nil {
		t.Fatalf("got %+v, %v; want %+v", got, err, want)
	}
	return rejected
}

func TestFaultsLoseAndChangeNothing(t *testing.T) {
	table := &restoretest.Table{Fault: func(key string, nth int) string {
		last := key[len(key)-1]
		switch {
		case key == "secret-7":
			return "ValidationException"
		case key == "secret-8" && nth < 5*tablewrite.MaxFailures:
			return "ProvisionedThroughputExceededException"
		case nth <= 2 && last < '6':
			faults := []string{
				restoretest.LostReply, "ThrottlingException", "InternalServerError", "TransactionConflictException",
			}
			return faults[(int(last)+nth)%len(faults)]
		}
		return ""
	}}
	job := randomJob(t, table.Start(t), 200, 1)
	rejected := wantOutcome(t, job, Outcome{Restored: 199, Rejected: 1})
	if len(rejected) != 1 || rejected[0].PK != "secret-7" || strings.Contains(rejected[0].Cause, "secret") {
		t.Errorf("rejected %+v", rejected)
	}
	stored := table.Items()
	r := rand.New(rand.NewPCG(1, 0))
	for i := range 200 {
		want := itemtest.Decode(t, `{"v":{"M":`+itemtest.Random(r)+"}}").Root()
		if i == 7 {
			continue
		}
		got := itemtest.Decode(t, fmt.Sprintf(`{"v":%s}`, stored[fmt.Sprint("secret-", i)]["v"])).Root()
		if itemtest.Fingerprint(got) != itemtest.Fingerprint(want) {
			t.Errorf("got %s, want %s", got.AppendDynamoDB(nil), want.AppendDynamoDB(nil))
		}
	}
}

func TestLiveItemsStayUnlessOverwritten(t *testing.T) {
	table := &restoretest.Table{
		Fault: func(_ string, nth int) string { return map[int]string{2: restoretest.LostReply}[nth] },
	}
	endpoint := table.Start(t)
	wantOutcome(t, randomJob(t, endpoint, 5, 1), Outcome{Restored: 5})
	job := randomJob(t, endpoint, 8, 2)
	wantOutcome(t, job, Outcome{Restored: 3, Skipped: 5})
	if seed := string(table.Items()["secret-0"]["seed"]); seed != `{"N":"1"}` {
		t.Errorf("a live item now has %s", seed)
	}
	job.Overwrite = true
	wantOutcome(t, job, Outcome{Restored: 8})
	if seed := string(table.Items()["secret-0"]["seed"]); seed != `{"N":"2"}` {
		t.Errorf("an overwritten item has %s", seed)
	}
}

func TestFaultOfTheTableStopsTheRun(t *testing.T) {
	for _, code := range []string{
		"AccessDeniedException", "ResourceNotFoundException", "InternalServerError", "UnheardOfException",
		restoretest.LostReply,
	} {
		table := &restoretest.Table{Fault: func(string, int) string { return code }}
		got, err := randomJob(t, table.Start(t), 1000, 1).write(t.Context(), ignore)
		want := strings.Replace(code, restoretest.LostReply, "does not answer", 1)
		if got != (Outcome{}) || !strings.Contains(fmt.Sprint(err), want) ||
			strings.Contains(fmt.Sprint(err), "secret") || len(table.Items()) > 2*writers {
			t.Errorf("%s: got %+v, %v", code, got, err)
		}
	}
}

func TestErrorsAboutTheTableRejectNoItem(t *testing.T) {
	const arn = "arn:aws:kms:us-east-1:123456789012:key/1234abcd-12ab-34cd-56ef-1234567890ab"
	const kms = "com.amazonaws.services.kms.model."
	for _, test := range []struct{ describedKey, reply, want string }{
		{
			"", "ValidationException: KMS key disabled error: " + kms + "DisabledException: " + arn + " is disabled.",
			arn,
		},
		{arn, "ValidationException: KMS validation error: " + kms + "KMSInvalidStateException", arn},
		{arn, "AccessDeniedException: KMS key access denied error: " + kms + "AWSKMSException", arn},
		{
			"", "ValidationException: One or more parameter values were invalid: Missing the key Id in the item",
			"its key",
		},
		{"", "ExpiredTokenException", "credentials"},
	} {
		table := &restoretest.Table{KMSKey: test.describedKey, Fault: func(string, int) string { return test.reply }}
		got, err := randomJob(t, table.Start(t), 100, 1).write(t.Context(), ignore)
		text := fmt.Sprint(err)
		if got != (Outcome{}) || !strings.Contains(text, test.want) || strings.Contains(text, "secret") {
			t.Errorf("%s: got %+v, %v", test.reply, got, err)
		}
	}
}

func TestOnlyUnexplainedRejectionsStopTheRun(t *testing.T) {
	table := &restoretest.Table{Fault: func(string, int) string { return "ValidationException: Something new" }}
	got, err := randomJob(t, table.Start(t), 100, 1).write(t.Context(), ignore)
	if got.Rejected > tablewrite.MaxUnexplained || !strings.Contains(fmt.Sprint(err), "may be the table") {
		t.Errorf("got %+v, %v", got, err)
	}
	table = &restoretest.Table{Fault: func(string, int) string {
		return "ValidationException: One or more parameter values were invalid: " +
			"Type mismatch for Index Key kms IndexName: kms"
	}}
	wantOutcome(t, randomJob(t, table.Start(t), 100, 1), Outcome{Rejected: 100})
}

func TestOpenNamesAnInaccessibleKey(t *testing.T) {
	table := &restoretest.Table{Status: "INACCESSIBLE_ENCRYPTION_CREDENTIALS", KMSKey: "arn:of:the:key"}
	config := aws.Config{
		Region: "us-east-1", BaseEndpoint: new(table.Start(t)),
		Credentials: credentials.NewStaticCredentialsProvider("test", "test", ""),
	}
	_, err := openTable(t.Context(), config, "Sessions", "ExpiresAt")
	if !strings.Contains(fmt.Sprint(err), table.KMSKey) {
		t.Errorf("got %v", err)
	}
}

func TestParseTTL(t *testing.T) {
	for text, want := range map[string]int64{"30d": 30 * 86400, "12h": 12 * 3600, "65535d": 65535 * 86400} {
		if got, err := ParseTTL(text, time.Unix(0, 0)); err != nil || got.Until.Unix() != want {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "d", "30", "0d", "-1d", "6m", "1.5d", "65536d", "Keep", "+", "++1d", "+keep"} {
		if _, err := ParseTTL(text, time.Unix(0, 0)); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestUndecodableItemsAreRefused(t *testing.T) {
	job := randomJob(t, new(restoretest.Table).Start(t), 0, 1)
	for _, types := range []string{`{"a":"NS"}`, `{"a":"BS"}`} {
		row := &format.Row{
			PK: []byte("k"), Item: []byte(`{"SessionID":"k","a":["?"]}`), ItemTypes: []byte(types),
			Layout: &format.Layout{Keys: job.table.Keys},
		}
		if cause := job.decode(row, new(item.Item)); !strings.Contains(cause, "cannot be decoded") {
			t.Errorf("%s: got %q", types, cause)
		}
	}
}

func TestATTLAttributeThatIsAKeyCanOnlyBeKept(t *testing.T) {
	keys := format.Keys{Sort: format.Key{Name: "At", Type: item.N}}
	target := &table{Table: &livetable.Table{Keys: keys}, ttlAssumed: true}
	if !ui.IsUsage(target.useTTLAttribute("At", TTL{})) {
		t.Error("removing the sort key was not refused as wrong usage")
	}
	if err := target.useTTLAttribute("At", TTL{Keep: true}); err != nil {
		t.Errorf("keeping it was refused: %v", err)
	}
}
