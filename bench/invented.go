//go:build unix

package main

import (
	"context"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// An inventor makes records that share no code with ttlarchive generate, so that nothing is tuned to one source.
// Their members come in another order, they name their table, and their keys are random in every character.
type inventor struct {
	*rand.Rand
	bytes  *rand.ChaCha8
	corpus string // real text
}

// invented returns batches of items whose attributes, besides the key and the TTL, come from a function.
func invented(attributes func(*inventor) []string) source {
	return func(_ context.Context, _ *session, n int) (batches [][]byte, err error) {
		corpus, err := readCorpus()
		if err != nil {
			return nil, err
		}
		for seed := range n {
			random := rand.NewChaCha8([32]byte{byte(seed)})
			in := &inventor{Rand: rand.New(random), bytes: random, corpus: corpus}
			batches = append(batches, fullEvent(func(i int) string {
				return in.record(seed*maxEventRecords+i, attributes(in))
			}))
		}
		return batches, nil
	}
}

// The limits of a batch in Lambda.
const (
	maxEventBytes   = 6 << 20
	maxEventRecords = 10_000
)

// fullEvent returns an event with as many records as Lambda would deliver.
func fullEvent(record func(i int) string) []byte {
	event := []byte(`{"Records":[` + record(0))
	for i := 1; i < maxEventRecords; i++ {
		next := "," + record(i)
		if len(event)+len(next)+len("]}") > maxEventBytes {
			break
		}
		event = append(event, next...)
	}
	return append(event, "]}"...)
}

// readCorpus returns the source of Go's runtime: megabytes of prose and code, with quotes, tabs and line breaks.
func readCorpus() (string, error) {
	root, err := exec.Command("go", "env", "GOROOT").Output()
	if err != nil {
		return "", err
	}
	paths, err := filepath.Glob(filepath.Join(strings.TrimSpace(string(root)), "src", "runtime", "*.go"))
	if err != nil || len(paths) == 0 {
		return "", fmt.Errorf("the source of Go's runtime is not in %s", root)
	}
	var corpus strings.Builder
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			return "", err
		}
		corpus.Write(text)
	}
	return corpus.String(), nil
}

func (in *inventor) record(i int, attributes []string) string {
	deletedAt := 1_790_000_000 + i/40
	key := fmt.Sprintf(`"%s":{"S":"%s"}`, partitionKey, base64.RawURLEncoding.EncodeToString(in.random(12)))
	attributes = append(attributes, fmt.Sprintf(`"%s":{"N":"%d"}`, ttlAttribute, deletedAt-in.IntN(7200)), key)
	return fmt.Sprintf(`{"awsRegion":"eu-west-1","dynamodb":{"Keys":{%s},"OldImage":{%s},`+
		`"ApproximateCreationDateTime":%d,"SequenceNumber":"%d00000000%011d","SizeBytes":%d,`+
		`"StreamViewType":"OLD_IMAGE"},"eventID":"%x","eventName":"REMOVE","eventSource":"aws:dynamodb",`+
		`"eventSourceARN":"arn:aws:dynamodb:eu-west-1:123456789012:table/Items/stream/2026-01-01T00:00:00.000",`+
		`"eventVersion":"1.1","userIdentity":{"type":"Service","principalId":"dynamodb.amazonaws.com"}}`,
		key, strings.Join(attributes, ","), deletedAt, 4_100_000+i, in.Int64N(1e11), in.IntN(1000), in.random(16))
}

func (in *inventor) random(size int) []byte {
	data := make([]byte, size)
	_, _ = in.bytes.Read(data) // It cannot fail.
	return data
}

// text returns a String of about that many bytes from the corpus.
func (in *inventor) text(size int) string {
	start := in.IntN(len(in.corpus) - size)
	quoted, _ := jsontext.AppendQuote(nil, in.corpus[start:start+size]) // A character that is cut becomes U+FFFD.
	return `{"S":` + string(quoted) + `}`
}

// tinyItems are locks or counters: a key, a TTL and one number.
func tinyItems(in *inventor) []string { return []string{fmt.Sprintf(`"n":{"N":"%d"}`, in.IntN(1000))} }

// treeItems have maps and lists of no fixed shape, with the attributes in a different order each time.
func treeItems(in *inventor) []string { return in.members(12, 4) }

var treeNames = strings.Fields(`id type state owner created updated items meta geo lat lon score tags labels
	source target amount unit enabled parent children version notes región`)

func (in *inventor) members(count, depth int) []string {
	members := make([]string, count)
	for i, name := range in.Perm(len(treeNames))[:count] {
		members[i] = `"` + treeNames[name] + `":` + in.value(depth)
	}
	return members
}

func (in *inventor) value(depth int) string {
	switch kind := in.IntN(20); {
	case kind < 4 && depth > 0:
		return `{"M":{` + strings.Join(in.members(1+in.IntN(7), depth-1), ",") + `}}`
	case kind < 6 && depth > 0:
		var elements []string
		for range in.IntN(6) {
			elements = append(elements, in.value(depth-1))
		}
		return `{"L":[` + strings.Join(elements, ",") + `]}`
	case kind < 9:
		return fmt.Sprintf(`{"N":"%d"}`, in.IntN(100_000))
	case kind < 11:
		return fmt.Sprintf(`{"N":"%.4f"}`, in.NormFloat64()*50)
	case kind < 13:
		return fmt.Sprintf(`{"BOOL":%t}`, in.IntN(2) == 0)
	case kind < 16:
		return `{"S":"` + treeNames[in.IntN(len(treeNames))] + `"}`
	case kind < 17:
		return fmt.Sprintf(`{"SS":["%x","%x"]}`, in.random(4), in.random(5))
	case kind < 18:
		return `{"NULL":true}`
	}
	return in.text(5 + in.IntN(60))
}

// textItems hold 10 to 150 KB of text.
func textItems(in *inventor) []string {
	return []string{`"title":` + in.text(40), `"body":` + in.text(10_000+in.IntN(140_000))}
}

// blobItems hold 5 to 300 KB that are compressed or encrypted already.
func blobItems(in *inventor) []string {
	blob := base64.StdEncoding.EncodeToString(in.random(5000 + in.IntN(295_000)))
	return []string{`"payload":{"B":"` + blob + `"}`, `"codec":{"S":"gzip"}`}
}
