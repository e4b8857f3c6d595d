package ttlarchive_test

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

// A record that the mapping filters out is gone for good, and no linter looks inside a pattern.
func TestMappingFiltersSampleEvents(t *testing.T) {
	ttlPattern, removePattern := filterPatterns(t)
	files, err := filepath.Glob("events/*.json")
	if err != nil {
		t.Fatal(err)
	}

	var expiries, applicationDeletes, writes int
	for _, file := range files {
		var raw struct{ Records []map[string]any }
		var typed struct {
			Records []struct {
				EventName    string
				UserIdentity struct{ Type, PrincipalID string }
			}
		}
		readJSON(t, file, &raw)
		readJSON(t, file, &typed)

		for i, record := range typed.Records {
			removed := record.EventName == "REMOVE"
			expired := removed && record.UserIdentity.Type == "Service" &&
				record.UserIdentity.PrincipalID == "dynamodb.amazonaws.com"
			switch {
			case expired:
				expiries++
			case removed:
				applicationDeletes++
			default:
				writes++
			}
			if got := matches(t, ttlPattern, raw.Records[i]); got != expired {
				t.Errorf("%s, record %d: passes the filter for Deletes=ttl = %v, want %v", file, i, got, expired)
			}
			if got := matches(t, removePattern, raw.Records[i]); got != removed {
				t.Errorf("%s, record %d: passes the filter for Deletes=inferred or all = %v, want %v",
					file, i, got, removed)
			}
		}
	}
	if expiries == 0 || applicationDeletes == 0 || writes == 0 {
		t.Errorf("events/ holds %d expiries, %d application deletes and %d writes, want some of each",
			expiries, applicationDeletes, writes)
	}
}

func TestMappingFilterNeedsEveryMarkOfTTL(t *testing.T) {
	pattern, _ := filterPatterns(t)
	for _, record := range []string{
		`{"eventName":"MODIFY","userIdentity":{"type":"Service","principalId":"dynamodb.amazonaws.com"}}`,
		`{"eventName":"REMOVE","userIdentity":{"type":"User","principalId":"dynamodb.amazonaws.com"}}`,
		`{"eventName":"REMOVE","userIdentity":{"type":"Service","principalId":"lambda.amazonaws.com"}}`,
		`{"eventName":"REMOVE","userIdentity":null}`,
	} {
		if matches(t, pattern, parseObject(t, record)) {
			t.Errorf("the filter for Deletes=ttl passes %s", record)
		}
	}
}

// Lambda matches a Kinesis record's decoded JSON under the name data.
func TestKinesisFilterPassesTheDeletionsOfOneTable(t *testing.T) {
	choice, _ := filterChoices(t)
	pattern := parseObject(t, strings.ReplaceAll(choice.Value, "${SourceTable}", "Orders"))
	for record, want := range map[string]bool{
		`{"eventName":"REMOVE","tableName":"Orders","userIdentity":{"type":"Service"}}`: true,
		`{"eventName":"REMOVE","tableName":"Orders","userIdentity":{"Type":"Service"}}`: true,
		`{"eventName":"REMOVE","tableName":"Orders2"}`:                                  false,
		`{"eventName":"MODIFY","tableName":"Orders"}`:                                   false,
	} {
		if got := matches(t, pattern, parseObject(t, `{"data":`+record+`}`)); got != want {
			t.Errorf("%s passes the filter = %v, want %v", record, got, want)
		}
	}
}

// The console puts a parameter that is in no group last, under "Other parameters".
func TestEveryParameterIsInOneGroup(t *testing.T) {
	var template struct {
		Metadata struct {
			Interface struct {
				Groups []struct {
					Parameters []string `yaml:"Parameters"`
				} `yaml:"ParameterGroups"`
			} `yaml:"AWS::CloudFormation::Interface"`
		} `yaml:"Metadata"`
		Parameters map[string]yaml.Node `yaml:"Parameters"`
	}
	readTemplate(t, &template)
	var grouped []string
	for _, group := range template.Metadata.Interface.Groups {
		grouped = append(grouped, group.Parameters...)
	}
	slices.Sort(grouped)
	if want := slices.Sorted(maps.Keys(template.Parameters)); !slices.Equal(grouped, want) {
		t.Errorf("the groups hold %q, want %q", grouped, want)
	}
}

// Without a bound on dt, Athena lists and reads every day of the archive, and charges for it.
func TestPublishedQueriesAreBoundByDay(t *testing.T) {
	var template struct {
		Resources map[string]struct {
			Properties struct {
				QueryString string `yaml:"QueryString"`
			} `yaml:"Properties"`
		} `yaml:"Resources"`
		Outputs map[string]map[string]yaml.Node `yaml:"Outputs"`
	}
	readTemplate(t, &template)
	queries := map[string]string{"FirstQuery": template.Outputs["FirstQuery"]["Value"].Content[0].Value}
	for id, resource := range template.Resources {
		if sql := resource.Properties.QueryString; sql != "" {
			queries[id] = sql
		}
	}
	if len(queries) == 1 {
		t.Error("the template has no saved query")
	}
	bound := regexp.MustCompile(`WHERE dt >= CAST\(current_date - INTERVAL '\d+' DAY AS varchar\)`)
	for name, sql := range queries {
		if !bound.MatchString(sql) {
			t.Errorf("%s reads every day: %s", name, sql)
		}
	}
}

// SAM ignores a key that it does not know, and a parameter that the template lacks.
func TestABareDeployAsksNothingAndGivesTheLightStack(t *testing.T) {
	var config struct {
		Version float64 `yaml:"version"`
		Default map[string]struct {
			Parameters map[string]string `yaml:"parameters"`
		} `yaml:"default"`
	}
	readYAML(t, "samconfig.yaml", &config)
	settings := map[string]string{}
	maps.Copy(settings, config.Default["global"].Parameters)
	maps.Copy(settings, config.Default["deploy"].Parameters)
	want := map[string]string{
		"stack_name":          "ttl-archive",
		"resolve_s3":          "true",
		"capabilities":        "CAPABILITY_IAM",
		"parameter_overrides": "Monitoring=essential",
	}
	if config.Version == 0 || !maps.Equal(settings, want) {
		t.Errorf("sam deploy gets %v in version %v, want %v and a version", settings, config.Version, want)
	}

	var template struct {
		Parameters map[string]struct {
			Default string   `yaml:"Default"`
			Allowed []string `yaml:"AllowedValues"`
		} `yaml:"Parameters"`
	}
	readTemplate(t, &template)
	monitoring := template.Parameters["Monitoring"]
	if monitoring.Default != "full" || !slices.Contains(monitoring.Allowed, "essential") {
		t.Errorf("the template's Monitoring is %+v, want full by default, and essential allowed", monitoring)
	}
}

func readTemplate(t *testing.T, into any) {
	t.Helper()
	readYAML(t, "template.yaml", into)
}

func readYAML(t *testing.T, file string, into any) {
	t.Helper()
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	if err := yaml.Unmarshal(text, into); err != nil {
		t.Fatal(err)
	}
}

// filterPatterns returns the two patterns for a DynamoDB stream, between which the template chooses by Deletes.
func filterPatterns(t *testing.T) (ttl, remove map[string]any) {
	t.Helper()
	_, choice := filterChoices(t)
	var patterns []string
	if err := choice.Decode(&patterns); err != nil || len(patterns) != 3 || patterns[0] != "TtlDeletesOnly" {
		t.Fatalf("the patterns are %q, want a choice by TtlDeletesOnly: %v", patterns, err)
	}
	return parseObject(t, patterns[1]), parseObject(t, patterns[2])
}

// filterChoices returns the mapping's pattern for each kind of stream.
func filterChoices(t *testing.T) (kinesis, dynamoDB *yaml.Node) {
	t.Helper()
	var template struct {
		Resources struct {
			Mapping struct {
				Properties struct {
					Criteria struct {
						Filters [][]yaml.Node `yaml:"Filters"`
					} `yaml:"FilterCriteria"`
				} `yaml:"Properties"`
			} `yaml:"ArchiverMapping"`
		} `yaml:"Resources"`
	}
	readTemplate(t, &template)
	filters := template.Resources.Mapping.Properties.Criteria.Filters
	if len(filters) != 1 || len(filters[0]) != 3 || filters[0][0].Value != "ReadsKinesis" {
		t.Fatal("the mapping does not have one filter that chooses by ReadsKinesis")
	}
	return filters[0][1].Content[1], filters[0][2].Content[1]
}

// matches applies the part of Lambda's filter language that the template uses: every field of the pattern must
// match, by exact name, and a list gives the strings that a field may equal.
func matches(t *testing.T, pattern, record map[string]any) bool {
	t.Helper()
	all := true
	for name, rule := range pattern {
		switch rule := rule.(type) {
		case map[string]any:
			nested, _ := record[name].(map[string]any)
			all = matches(t, rule, nested) && all
		case []any:
			value, isString := record[name].(string)
			all = isString && slices.Contains(rule, any(value)) && all
		default:
			t.Fatalf("the pattern gives %v for %s; Lambda takes only an object or a list", rule, name)
		}
	}
	return all
}

func parseObject(t *testing.T, text string) (object map[string]any) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &object); err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return object
}

func readJSON(t *testing.T, file string, into any) {
	t.Helper()
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(text, into); err != nil {
		t.Fatalf("%s: %v", file, err)
	}
}
