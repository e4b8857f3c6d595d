package main

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"ttlarchive/internal/check/checktest"
	"ttlarchive/internal/store/storetest"
)

// situations make each verb print all of its JSON, and end in each of its ways.
// They run in order, in a copy of the first fixture. A command's first word is
// the name under which its fields are listed.
var situations = []struct{ name, command string }{
	{"rows", "find --json"},
	{"rows", "find --dynamodb-json"},
	{"rows", "find --count --json"},
	{"no match", "find --pk absent"},
	{"no archive", "find --archive absent"},
	{"wrong usage", "find --absent"},
	{"success", "stats --json"},
	{"success", "schema --suggest --json"},
	{"success", "schema --suggest --by OwnerID --json"},
	{"no problem", "verify --json"},
	{"no finding", "check --table Parcels --json"},
	{"a finding", "check --table NoTTL"},
	{"a stack whose archive lacks a file", "check --stack parcels --json"},
	{"a table that may lose items", "check --all --json"},
	{"no short day", "audit --to 2024-03-03"},
	{"success", "ingest events/2.json --archive new --partition-key Locker --sort-key Slot"},
	{"a short day", "audit --archive new --table Parcels --from 2024-03-02 --to 2024-03-03 --json"},
	{"a preview", "restore --table Parcels --ttl remove --pk all-types --json"},
	{"a refused row", "restore --table Parcels --ttl remove --pk no-image"},
	{"a rejected item", "restore --table Parcels --ttl remove --pk all-types --yes --json"},
	{"a preview", "backfill --table Parcels --from-attribute At --after 1d --json"},
	{"no stack", "backfill --table Parcels --from-attribute At --after 1d --yes"},
	{"success", "backfill --table Parcels --from-attribute At --after 1d --without-archive --yes --json"},
	{"success", "backfill --table Parcels --undo no-updates.jsonl --yes --json"},
	{"success", "ingest events/2.json --json"},
	{"success", "ingest events/2.json --to 2000-01-01 --dry-run --json"},
	{"a quarantined record", "ingest events/1.json"},
	{"bad input", "ingest SHA256SUMS"},
	{"success", "import items.jsonl --archive imported --partition-key id --json"},
	{"bad input", "import SHA256SUMS --archive imported"},
	{"a bad setting", "import items.jsonl --archive no-keys"},
	{"a bad setting", "ingest events/2.json --deletes some"},
	{"a record still in quarantine", "replay"},
	{"a stuck object", "replay --failures want --json"},
	{"a preview", "erase --pk twice"},
	{"a preview", "compact --dry-run"},
	{"a damaged file", "verify --archive damaged --json"},
	{"a damaged file", "find --archive damaged"},
	{"a damaged file", "stats --archive damaged"},
	{"a damaged file", "compact --archive damaged --json"},
	{"a damaged file", "erase --archive damaged --pk twice --yes --json"},
	{"success", "erase --archive format2/archive --pk twice --reference T-1 --yes --json"},
	{"success", "erase --archive format2/archive --pk twice --redact Note --yes --json"},
	{"a preview", "erase --archive format2/archive --pk twice --mentions twi --json"},
	{"success", "erasures --archive format2/archive --json"},
	{"a preview", "hold --archive format2/archive --pk twice --json"},
	{"success", "hold --archive format2/archive --pk twice --yes --json"},
	{"success", "hold --archive format2/archive --list --json"},
	{"a missing file", "find --archive lost/archive"},
	{"a missing file", "stats --archive lost/archive"},
	{"a missing file", "verify --archive lost/archive --quick --json"},
	{"a preview of a repair", "verify --archive lost/archive --repair --from-copy replica/archive --json"},
	{"an accepted loss", "verify --archive lost/archive --accept-loss --yes --json"},
	{"a row that cannot be tested", "erase --stack workers --remote --anywhere twice --json"},
	{"success", "jobs --stack workers --json"},
	{"no such job", "jobs --stack workers --wait absent"},
}

func (s *surface) addOutcomes() {
	dir := s.t.TempDir()
	s.check(os.CopyFS(dir, os.DirFS(fixtureOf(1))))
	s.check(os.CopyFS(filepath.Join(dir, "damaged"), os.DirFS(filepath.Join(dir, "archive"))))
	damagedFile := "g000000-" + strings.Repeat("0", 32) + ".parquet"
	saved(s.t, filepath.Join(dir, "damaged", "data", "dt=2024-03-03", damagedFile), []byte("no Parquet"))
	for _, name := range []string{"format2", "lost", "replica"} {
		s.check(os.CopyFS(filepath.Join(dir, name), os.DirFS(fixtureOf(2))))
	}
	s.check(os.RemoveAll(filepath.Join(dir, "lost", "archive", "data", "dt=2024-03-02")))
	saved(s.t, filepath.Join(dir, "items.jsonl"), []byte(`{"id":{"S":"a"},"ExpiresAt":{"N":"1709456400"}}`))
	saved(s.t, filepath.Join(dir, "no-updates.jsonl"), nil)
	dynamoDB := httptest.NewServer(checktest.Healthy().Before(http.HandlerFunc(serveParcels)))
	defer dynamoDB.Close()
	stack, _ := stackServer(s.t, filepath.Join(dir, "replica", "archive"))

	for _, situation := range situations {
		args := strings.Fields(situation.command)
		cmd := child(s.t, "ttlarchive", args...)
		cmd.Dir = dir
		cmd.Env = append(storetest.Env(dynamoDB.URL), "TTL_ARCHIVE=archive")
		if slices.Contains(args, "workers") {
			cmd.Env = storetest.Env(stack.URL)
		}
		out, err := cmd.Output()
		if cmd.ProcessState == nil {
			s.t.Fatal(err)
		}
		code := cmd.ProcessState.ExitCode()
		s.add("exit %d from %s: %s", code, args[0], situation.name)
		if code != 0 {
			s.add("exit %d", code)
		}
		if strings.HasSuffix(situation.command, "-json") {
			s.addJSON(args[0], lines(string(out))...)
		}
	}
	for _, fact := range s.facts {
		words := strings.Fields(fact)
		if words[0] != "flag" || words[len(words)-1] != "--json" {
			continue
		}
		isField := func(other string) bool { return strings.HasPrefix(other, "json "+words[2]+" ") }
		if !slices.ContainsFunc(s.facts, isField) {
			s.t.Errorf("no situation makes %s print JSON, so its fields are not held: add one", words[2])
		}
	}
}

const parcelsStream = "arn:aws:dynamodb:us-east-1:123456789012:table/Parcels/stream/1"

const parcelsStacks = `<DescribeStacksResponse><DescribeStacksResult><Stacks><member>
	<StackName>parcels</StackName><StackId>arn:aws:cloudformation:us-east-1:123456789012:stack/parcels/1</StackId>
	<Outputs>
	<member><OutputKey>TableName</OutputKey><OutputValue>Parcels</OutputValue></member>
	<member><OutputKey>StreamArn</OutputKey><OutputValue>` + parcelsStream + `</OutputValue></member>
	<member><OutputKey>MappingId</OutputKey><OutputValue>mapping</OutputValue></member>
	<member><OutputKey>ArchiverFunctionName</OutputKey><OutputValue>archiver</OutputValue></member>
	<member><OutputKey>ArchiveUrl</OutputKey><OutputValue>lost/archive</OutputValue></member>
	<member><OutputKey>FailureUrl</OutputKey><OutputValue>want</OutputValue></member>
	</Outputs></member></Stacks></DescribeStacksResult></DescribeStacksResponse>`

// serveParcels describes the fixture's table, and rejects every item. One reply
// does for all look-ups, as each client takes only the part that it knows.
func serveParcels(w http.ResponseWriter, r *http.Request) {
	if strings.HasSuffix(r.URL.Path, "GetMetricData") {
		parcelsMetric.ServeHTTP(w, r)
		return
	}
	if strings.HasSuffix(r.Header.Get("X-Amz-Target"), "PutItem") {
		http.Error(w, `{"__type":"ValidationException","message":"rejected"}`, http.StatusBadRequest)
		return
	}
	if r.PostFormValue("Action") == "DescribeStacks" {
		_, _ = io.WriteString(w, parcelsStacks)
		return
	}
	status := "ENABLED"
	if request, _ := io.ReadAll(r.Body); strings.Contains(string(request), "NoTTL") {
		status = "DISABLED"
	}
	_, _ = io.WriteString(w, `{"TimeToLiveDescription":{"TimeToLiveStatus":"`+status+`","AttributeName":"Until"},
		"TableNames":["Parcels"],
		"Table":{
		"KeySchema":[{"AttributeName":"Locker","KeyType":"HASH"},{"AttributeName":"Slot","KeyType":"RANGE"}],
		"AttributeDefinitions":[
			{"AttributeName":"Locker","AttributeType":"S"},{"AttributeName":"Slot","AttributeType":"N"}],
		"StreamSpecification":{"StreamEnabled":true,"StreamViewType":"OLD_IMAGE"},
		"LatestStreamArn":"`+parcelsStream+`"}}`)
}

// keyedByData are the objects whose members are not fields.
var keyedByData = []string{"Item", "item", "item_types", "days_lacking_columns", "refused", "quarantine_causes"}

// addJSON lists each field with its type. Null shows no type, so a field that
// is never anything else is listed as null.
func (s *surface) addJSON(source string, texts ...string) {
	typed := map[string]bool{}
	var walk func(path string, value any)
	walk = func(path string, value any) {
		kind := ""
		switch value := value.(type) {
		case map[string]any:
			kind = "object"
			for name, member := range value {
				if !slices.Contains(keyedByData, path[strings.LastIndex(path, ".")+1:]) {
					walk(path+"."+name, member)
				}
			}
		case []any:
			kind = "array"
			for _, element := range value {
				walk(path+"[]", element)
			}
		case string:
			kind = "string"
		case float64:
			kind = "number"
		case bool:
			kind = "boolean"
		}
		typed[path] = typed[path] || kind != ""
		if kind != "" {
			s.add("json %s %s %s", source, path, kind)
		}
	}
	for _, text := range texts {
		var object map[string]any
		if err := json.Unmarshal([]byte(text), &object); err != nil {
			s.t.Errorf("%s printed a line that is no JSON object, which breaks users: %s", source, text)
		}
		for name, value := range object {
			walk("."+name, value)
		}
	}
	for path := range typed {
		if !typed[path] {
			s.add("json %s %s null", source, path)
		}
	}
}
