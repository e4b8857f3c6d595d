package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/aws/smithy-go/encoding/cbor"
	"go.yaml.in/yaml/v3"

	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
)

// probe is no valid location or setting, so a program that reads it complains of it or repeats it.
const probe = "probe://("

// addVariables lists each environment variable that is seen to change what a program does.
func (s *surface) addVariables() {
	s.addSettingVariables()
	s.addMaintainerVariables()
	s.addReaderVariables()

	cmd := child(s.t, "ttlarchive", "stats")
	cmd.Env = append(cmd.Env, "TTL_ARCHIVE="+probe)
	if out, err := cmd.CombinedOutput(); err != nil && strings.Contains(string(out), probe) {
		s.add("variable TTL_ARCHIVE")
	}

	for _, name := range s.templateVariables() {
		if !slices.Contains(s.facts, "variable "+name) {
			s.t.Errorf("the template sets %s, but no function is seen to read it: add a probe for it", name)
		}
	}
}

// addSettingVariables uses the archiver under sam local, whose reply shows the rows and where they went.
func (s *surface) addSettingVariables() {
	event := s.fixtureEvent()
	env := append(s.functionEnv(), "AWS_SAM_LOCAL=true")
	replyWith := func(variable string) string {
		reply, _ := s.invoke("archiver", event, append(env, variable+"="+probe))
		return reply
	}
	usual, _ := s.invoke("archiver", event, env)
	if reply := replyWith("UNREAD_VARIABLE"); reply != usual {
		s.t.Fatalf("the archiver's reply varies by itself, so it cannot show a variable's effect:\n%s\n%s",
			usual, reply)
	}
	variables := []string{"LOCAL_ARCHIVE_URL", "SOURCE_TABLE"}
	for _, field := range settings.Fields {
		if field.Variable != "" {
			variables = append(variables, field.Variable)
		}
	}
	for _, variable := range variables {
		if replyWith(variable) != usual {
			s.add("variable %s", variable)
		}
	}
}

// addMaintainerVariables looks for each variable's value in the maintainer's log, or for its effect there.
func (s *surface) addMaintainerVariables() {
	dynamoDB := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.Header.Get("X-Amz-Target"), "AWSStepFunctions") {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		serveParcels(w, r)
	}))
	defer dynamoDB.Close()
	// The maintainer reports that this stream was replaced, and names the table.
	env := slices.Concat(s.functionEnv(), storetest.Env(dynamoDB.URL), []string{"TABLE_NAME=Parcels", "STREAM_ARN=old"})
	_, usual := s.invoke("maintainer", "{}", env)

	for _, test := range []struct{ variable, value, effect string }{
		{"ARCHIVE_URL", probe, probe},
		{"FAILURE_URL", probe, probe},
		{"UNDO_DAYS", probe, probe},
		{"STACK_NAME", probe, probe},
		{"TABLE_NAME", probe, probe},
		{"STATE_MACHINE_ARN", probe, "list the jobs"},
		{"STREAM_ARN", parcelsStream, `"StreamBroken":0`},
	} {
		_, log := s.invoke("maintainer", "{}", append(env, test.variable+"="+test.value))
		if strings.Contains(log, test.effect) && !strings.Contains(usual, test.effect) {
			s.add("variable %s", test.variable)
		}
	}

	refusing := httptest.NewServer(http.HandlerFunc(refuseTheWatch))
	defer refusing.Close()
	watched := []string{"MAPPING_ID", "ARCHIVER_FUNCTION", "ARCHIVER_LOG_GROUP", "CATALOG_FUNCTION"}
	env = slices.Concat(s.functionEnv(), storetest.Env(refusing.URL), []string{"MONITORING=essential"})
	for _, variable := range watched {
		env = append(env, variable+"=probe-"+variable)
	}
	s.invoke("maintainer", "{}", env) // a failure is a fault only in the second run
	reply, log := s.invoke("maintainer", "{}", env)
	if strings.Contains(log, "needs attention") && !strings.Contains(log, "CloudWatchMetrics") {
		s.add("variable MONITORING")
	}
	for _, variable := range watched {
		if strings.Contains(reply, "probe-"+variable) {
			s.add("variable %s", variable)
		}
	}
}

// addReaderVariables asks for an item that lacks an excluded attribute. Each variable leads to another reply.
func (s *surface) addReaderVariables() {
	dynamoDB := httptest.NewServer(http.HandlerFunc(serveParcels))
	defer dynamoDB.Close()
	stored := s.t.TempDir()
	text := settings.Text{PartitionKey: "Locker", SortKey: "Slot", ExcludeAttributes: "Pin"}
	const key = `"Locker":{"S":"a"},"Slot":{"N":"1"}`
	record := archivetest.Removal(1, `"Keys":{`+key+`},"OldImage":{`+key+`,"Pin":{"N":"1"}}`)
	s.check(archivetest.Deliver(s.t, store.Dir(stored), text, record))
	archivetest.StoreTable(s.t, store.Dir(stored), "Parcels")

	const event = `{"operation":"GetItem","request":{"TableName":"Parcels","Key":{` + key + `}}}`
	env := append(storetest.Env(dynamoDB.URL), "ARCHIVE_URL="+stored)
	before, _ := s.invoke("reader", event, env)
	for _, setting := range []string{"PARTIAL=on", "LIVE_TABLE=Parcels", "KEYS_ARE_NOT_REUSED=on"} {
		env = append(env, setting)
		reply, _ := s.invoke("reader", event, env)
		if variable, _, _ := strings.Cut(setting, "="); reply != before {
			s.add("variable %s", variable)
		}
		before = reply
	}
}

// refuseTheWatch refuses what the maintainer watches, so that the log names each thing. It only shows
// expiries and an archiver that was not invoked, which make the maintainer look for a deploy.
func refuseTheWatch(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // A short one is refused.
	asks := func(words string) bool { return strings.Contains(string(body), words) }
	var points cbor.List
	switch {
	case asks("TimeToLiveDeletedItemCount"):
		at := &cbor.Tag{ID: 1, Value: cbor.Uint(time.Now().Add(-2 * time.Hour).Unix())}
		points = cbor.List{cbor.Map{"Timestamp": at, "Sum": cbor.Float64(1)}}
	case asks("ARCHIVER_FUNCTION") && (asks("Invocations") || asks("Throttles")):
	default:
		w.WriteHeader(http.StatusForbidden)
		return
	}
	w.Header().Set("Smithy-Protocol", "rpc-v2-cbor")
	_, _ = w.Write(cbor.Encode(cbor.Map{"Datapoints": points}))
}

// templateVariables returns the variables that the template gives its functions, other than those of AWS and Go.
func (s *surface) templateVariables() []string {
	type function struct {
		Environment struct {
			Variables map[string]yaml.Node `yaml:"Variables"`
		} `yaml:"Environment"`
	}
	var template struct {
		Globals   map[string]function `yaml:"Globals"`
		Resources map[string]struct {
			Properties function `yaml:"Properties"`
		} `yaml:"Resources"`
	}
	s.check(yaml.Unmarshal([]byte(s.read(filepath.Join(moduleRoot, "template.yaml"))), &template))
	functions := []function{template.Globals["Function"]}
	for _, resource := range template.Resources {
		functions = append(functions, resource.Properties)
	}
	var names []string
	for _, function := range functions {
		for name := range function.Environment.Variables {
			if !strings.HasPrefix(name, "AWS_") && !strings.HasPrefix(name, "GO") {
				names = append(names, name)
			}
		}
	}
	if len(names) == 0 {
		s.t.Error("no variable was found in the template")
	}
	return names
}
