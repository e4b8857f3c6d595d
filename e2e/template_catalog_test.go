//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws/arn"

	"ttlarchive/internal/catalog"
)

const (
	policySizesFile = "../internal/catalog/policy_sizes.json"
	shortestNames   = "AWS::StackName=s PartitionKey=PK TtlAttribute=ttl Deletes=ttl MaxWorkers=0 " +
		"ExistingBucket=abc ExistingDatabase=d StreamArn=arn:aws:dynamodb:us-east-1:123456789012:table/abc/stream/1"
	everyKey = " KmsKeyArn=" + bucketKey + " TableKmsKeyArn=" + tableKey + " CatalogKmsKeyArn=" + catalogKey
)

// catalogRequest returns what the catalog function is told of a stack.
func catalogRequest(stack cfnStack) (catalog.Properties, arn.ARN) {
	id, err := arn.Parse(stack.values["AWS::StackId"])
	check(stack.t, err)
	return catalog.PropertiesOf(cfnAs[map[string]any](stack.t, stack.property("Catalog", ""))), id
}

// withMadeUpNames has names as long as those that CloudFormation makes up, in place of the logical ids.
func withMadeUpNames(t *testing.T, template cfnTemplate, pairs string) cfnStack {
	stack := template.with(t, stackValues(pairs))
	partition, region := stack.values["AWS::Partition"], stack.values["AWS::Region"]
	name := stack.values["AWS::StackName"]
	named := func(id string) string { return name + "-" + id + "-0123456789ab" }
	in := func(service, resource string) string {
		return fmt.Sprintf("arn:aws:%s:us-east-1:123456789012:%s", service, resource)
	}
	bucket := func(id string) string { return named(id)[:min(len(named(id)), 63)] }
	const uuid, machine = "51af3dc0-da77-11e4-872e-1234567db123", "JobStateMachine-0123456789ab"
	maps.Copy(stack.values, map[string]string{
		"AWS::StackId":         in("cloudformation", "stack/"+name+"/"+uuid),
		"ArchiveBucket":        bucket("ArchiveBucket"),
		"ArchiveBucket.Arn":    "arn:aws:s3:::" + bucket("ArchiveBucket"),
		"FailureBucket.Arn":    "arn:aws:s3:::" + bucket("FailureBucket"),
		"SessionsTable":        named("SessionsTable"),
		"SessionsTable.Arn":    in("dynamodb", "table/"+named("SessionsTable")),
		"ArchiverMapping":      uuid,
		"JobStateMachine":      in("states", "stateMachine:"+machine),
		"JobStateMachine.Name": machine,
	})
	for id, resource := range template.Resources {
		if resource.Type == "AWS::Logs::LogGroup" {
			stack.values[id+".Arn"] = in("logs", "log-group:"+named(id)+":*")
		}
	}
	moved := strings.NewReplacer("arn:aws:", "arn:"+partition+":", ":us-east-1:", ":"+region+":")
	for parameter, value := range stack.values {
		stack.values[parameter] = moved.Replace(value)
	}
	return stack
}

// policySizes counts as IAM does: without white space, and a role's inline policies together.
func policySizes(stack cfnStack) map[string]int {
	sizes := map[string]int{}
	add := func(id string, document any) {
		text, err := json.Marshal(document)
		check(stack.t, err)
		sizes[id] += len(text)
	}
	for id, resource := range stack.template.Resources {
		if !stack.has(id) {
			continue
		}
		switch resource.Type {
		case "AWS::IAM::ManagedPolicy":
			add(id, stack.property(id, "PolicyDocument"))
		case "AWS::IAM::Policy":
			add(stack.text(cfnAs[[]any](stack.t, stack.property(id, "Roles"))[0]), stack.property(id, "PolicyDocument"))
		case "AWS::IAM::Role":
			for _, policy := range cfnAs[[]any](stack.t, stack.property(id, "Policies")) {
				add(id, cfnAs[map[string]any](stack.t, policy)["PolicyDocument"])
			}
		}
	}
	return sizes
}

func policyTerms(stack cfnStack) map[string]int {
	properties, id := catalogRequest(stack)
	return properties.PolicyTerms(id)
}

// measurePolicies changes one term at a time, and gives it the growth that the terms before it do not explain.
// Names are weighed with every option on, where they weigh the most.
func measurePolicies(t *testing.T, template cfnTemplate) map[string]catalog.PolicySize {
	const kinesis = " StreamArn= SourceTable=abc KinesisStreamArn=arn:aws:kinesis:us-east-1:123456789012:stream/k"
	const kinesisKeyed = kinesis + " KinesisKmsKeyArn=" + kinesisKey
	const all = everyKey + kinesisKeyed + " MaxWorkers=5 Iceberg=on Monitoring=essential" +
		" Reader=on ReaderTable=on"
	longName := " AWS::StackName=" + strings.Repeat("s", 60)
	policies := map[string]catalog.PolicySize{}
	for id := range policySizes(withMadeUpNames(t, template, shortestNames+all)) {
		policies[id] = catalog.PolicySize{Limit: 6144, Weights: map[string]int{}}
		if template.Resources[id].Type == "AWS::IAM::Role" {
			policies[id] = catalog.PolicySize{Limit: 10240, Weights: map[string]int{}}
		}
	}
	for _, step := range []struct{ term, from, change string }{
		{"partition", all, " AWS::Partition=awsx"},
		{"region", all, " AWS::Region=us-east-1x"},
		{"stack", all + longName, longName + "s"},
		{"failureBucket", all, " AWS::StackName=ss"},
		{"table", "", " StreamArn=arn:aws:dynamodb:us-east-1:123456789012:table/abcd/stream/1"},
		{"bucket", all, " ExistingBucket=abcd"},
		{"prefix", all, " ArchivePrefix=/"},
		{"database", all, " ExistingDatabase=dd"},
		{"tablePrefix", all, " TablePrefix=p"},
		{"kinesisStream", all, kinesis + "k"},
		{"KinesisStreamArn", "", kinesis},
		{"KinesisKmsKeyArn", kinesis, kinesisKeyed},
		{"MaxWorkers", "", " MaxWorkers=5"},
		{"KmsKeyArn", " MaxWorkers=5", " KmsKeyArn=" + bucketKey},
		{"TableKmsKeyArn", " MaxWorkers=5", " TableKmsKeyArn=" + tableKey},
		{"CatalogKmsKeyArn", " MaxWorkers=5", " CatalogKmsKeyArn=" + catalogKey},
		{"Iceberg", " MaxWorkers=5", " Iceberg=on"},
		{"Monitoring", " MaxWorkers=5", " Monitoring=essential"},
	} {
		before := withMadeUpNames(t, template, shortestNames+step.from)
		after := withMadeUpNames(t, template, shortestNames+step.from+step.change)
		sizesBefore, sizesAfter := policySizes(before), policySizes(after)
		for id, policy := range policies {
			explained := policy.With(policyTerms(after)) - policy.With(policyTerms(before))
			if weight := sizesAfter[id] - sizesBefore[id] - explained; weight != 0 {
				policy.Weights[step.term] = weight
			}
		}
	}
	// A policy that the longest names leave within its limit needs no check.
	shortest := withMadeUpNames(t, template, shortestNames+" MaxWorkers=5")
	longest := policySizes(withMadeUpNames(t, template, shortestNames+all+longestNames))
	for id, policy := range policies {
		policy.Weights["fixed"] = policySizes(shortest)[id] - policy.With(policyTerms(shortest))
		if longest[id] <= policy.Limit {
			delete(policies, id)
		}
	}
	return policies
}

var longestNames = fmt.Sprintf(" AWS::Partition=aws-us-gov AWS::Region=ap-southeast-1 AWS::StackName=%.128[1]s "+
	"ExistingBucket=%.63[1]s ArchivePrefix=%.254[1]s/ ExistingDatabase=%[1]s TablePrefix=%.200[1]s",
	strings.Repeat("n", 255))

func TestPolicySizesAreThoseOfTheTemplate(t *testing.T) {
	template := translateTemplate(t)
	policies := measurePolicies(t, template)
	measured, err := json.MarshalIndent(policies, "", "  ")
	check(t, err)
	measured = append(measured, '\n')
	if os.Getenv("WRITE_POLICY_SIZES") != "" {
		check(t, os.WriteFile(policySizesFile, measured, 0o666))
	}
	stored, err := os.ReadFile(policySizesFile)
	check(t, err)
	if string(stored) != string(measured) {
		t.Errorf("the policies have changed: run WRITE_POLICY_SIZES=1 make e2e E2E_FLAGS='-run %s'", t.Name())
	}

	// These have fitted before, so they must go on fitting.
	fitting := []string{
		"",
		everyKey,
		fromKinesis + everyKey + " KinesisKmsKeyArn=" + kinesisKey +
			" ExistingBucket=company-data-lake-production-us-east-1 ArchivePrefix=archives/dynamodb/orders/",
		"ExistingBucket=abc ExistingDatabase=" + strings.Repeat("d", 255) + " TablePrefix=" + strings.Repeat("p", 200),
		"ExistingBucket=" + strings.Repeat("b", 63) + " ArchivePrefix=" + strings.Repeat("p", 100) + "/",
	}
	for _, values := range fitting {
		stack := withMadeUpNames(t, template, values+" Iceberg=on")
		for id, policy := range policies {
			if size := policy.With(policyTerms(stack)); size > policy.Limit {
				t.Errorf("with %q, %s has %d characters, and IAM takes %d", values, id, size, policy.Limit)
			}
		}
	}

	for _, choices := range stackChoices {
		for _, choice := range choices {
			fitting = append(fitting, choice.values)
		}
	}
	for _, values := range append(fitting, everyKey+longestNames) {
		stack := withMadeUpNames(t, template, values)
		sizes := policySizes(stack)
		for id, policy := range policies {
			expected := policy.With(policyTerms(stack))
			if size, exists := sizes[id]; exists && (expected < size || expected > size+size/50) {
				t.Errorf("with %.200q, %s has %d characters, and the catalog expects %d", values, id, size, expected)
			}
		}
	}
}

func TestTheCatalogKnowsTheArchiversEnvironment(t *testing.T) {
	template := translateTemplate(t)
	for _, choices := range stackChoices {
		for _, choice := range choices {
			stack := template.with(t, stackValues(choice.values))
			variables := cfnAs[map[string]any](t, stack.property("ArchiverFunction", "Environment.Variables"))
			maps.DeleteFunc(variables, func(_ string, value any) bool { return value == nil })
			properties, id := catalogRequest(stack)
			if got, want := fmt.Sprint(properties.ArchiverEnvironment(id)), fmt.Sprint(variables); got != want {
				t.Errorf("%s: the catalog expects %s, and the archiver has %s", choice.name, got, want)
			}
		}
	}
}

// An alarm on a lack of samples has no past when it is new, or reads a new metric. The catalog's run stands in for one.
func TestADeployThatRestartsAnAlarmRunsTheCatalog(t *testing.T) {
	template := translateTemplate(t)
	watched := func(stack cfnStack) string {
		metrics := map[string]any{"stream": stack.property("ArchiverMapping", "EventSourceArn")}
		for id, resource := range template.Resources {
			if resource.Type == alarmType && stack.has(id) && stack.property(id, "TreatMissingData") == "breaching" {
				metrics[id] = stack.property(id, "Metrics")
			}
		}
		return fmt.Sprint(metrics)
	}
	updates := [][2]string{
		{shortestNames, shortestNames + "2"}, // a new stream of the same table
		{fromKinesis, fromKinesis + " KinesisStreamArn=" + changes + "2"},
	}
	for _, choices := range stackChoices {
		for _, choice := range choices {
			updates = append(updates, [2]string{"", choice.values})
		}
	}
	for _, update := range updates {
		before, after := template.with(t, stackValues(update[0])), template.with(t, stackValues(update[1]))
		runs := fmt.Sprint(before.property("Catalog", "")) != fmt.Sprint(after.property("Catalog", ""))
		if watched(before) != watched(after) && !runs {
			t.Errorf("the catalog does not run when %q becomes %q", update[0], update[1])
		}
	}
}
