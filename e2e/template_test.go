//go:build e2e

package e2e

import (
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var templateFile = filepath.Join(checkout, "template.yaml")

func python(t *testing.T, args ...string) *exec.Cmd {
	return command(t.Context(), []string{moto(t).endpoint()}, "python", args...)
}

func TestCfnLintAcceptsTheTemplate(t *testing.T) {
	// conda-forge's cfn-lint command has a broken import, so call its entry point. Any finding is a non-zero exit.
	output(t, python(t, "-c", "import sys, cfnlint.runner; sys.exit(cfnlint.runner.main())",
		"--include-checks", "I", "--regions", "us-east-1", "us-gov-west-1", "cn-north-1", "--template", templateFile))
}

func translateTemplate(t *testing.T) cfnTemplate {
	return decode[cfnTemplate](t, output(t, python(t, "testdata/translate.py", templateFile)))
}

const (
	ordersStream = "arn:aws:dynamodb:us-east-1:123456789012:table/Orders.v2/stream/2026-11-02T08:15:00.000"
	bucketKey    = "arn:aws:kms:us-east-1:123456789012:key/1234abcd-12ab-34cd-56ef-1234567890ab"
	tableKey     = "arn:aws:kms:us-east-1:123456789012:key/mrk-1234abcd12ab34cd56ef1234567890ab"
	kinesisKey   = "arn:aws:kms:us-east-1:123456789012:key/2222abcd-12ab-34cd-56ef-1234567890ab"
	catalogKey   = "arn:aws:kms:us-east-1:123456789012:key/3333abcd-12ab-34cd-56ef-1234567890ab"
	boundary     = "arn:aws:iam::123456789012:policy/company/boundary"
	changes      = "arn:aws:kinesis:us-east-1:444455556666:stream/changes"
	fromKinesis  = "KinesisStreamArn=" + changes + " SourceTable=Orders.v2 PartitionKey=PK TtlAttribute=ttl Deletes=ttl"
	alarmEmail   = "oncall@example.com"
	alarmTopic   = "arn:aws:sns:us-east-1:123456789012:alerts"
)

// stackChoices are made independently of each other. Every combination of any three is checked.
var stackChoices = [][]struct{ name, values string }{
	{
		{"new table", ""},
		{
			"own names",
			"PartitionKey=Id SortKey=At TtlAttribute=Until Deletes=all Columns=a:string ExcludeAttributes=b " +
				"Only=c=1 Skip=d=2 RetentionDays=365 RetentionRules=e=3:14",
		},
		{"existing table", "StreamArn=" + ordersStream + " PartitionKey=PK TtlAttribute=ttl Deletes=ttl"},
		{"global table", "StreamArn=" + ordersStream + " PartitionKey=PK SortKey=SK TtlAttribute=ttl Deletes=inferred"},
		{
			"table of another account",
			"PartitionKey=PK TtlAttribute=ttl Deletes=ttl StreamArn=" +
				strings.Replace(ordersStream, "123456789012", "444455556666", 1),
		},
		{"Kinesis", fromKinesis},
		{"encrypted Kinesis", fromKinesis + " KinesisKmsKeyArn=" + kinesisKey},
	},
	{
		{"new bucket", ""},
		{"long undo", "UndoDays=30"},
		{"no undo", "UndoDays=0"},
		{"existing bucket", "ExistingBucket=lake"},
		{"prefix", "ExistingBucket=lake ArchivePrefix=ttl/orders/"},
		{"bucket of another account", "ExistingBucket=lake ArchivePrefix=ttl/ ExistingBucketAccount=777788889999"},
		{"Lake Formation", "LakeFormation=on"},
		{"registered bucket", "ExistingBucket=lake ArchivePrefix=ttl/ LakeFormation=registered"},
	},
	{{"S3 key", ""}, {"bucket key", "KmsKeyArn=" + bucketKey}},
	{{"AWS key", ""}, {"table key", "TableKmsKeyArn=" + tableKey}},
	{
		{"no topic", ""},
		{"topic", "AlarmTopicArn=" + alarmTopic},
		{"email", "AlarmEmail=" + alarmEmail},
		{"topic and email", "AlarmEmail=" + alarmEmail + " AlarmTopicArn=" + alarmTopic},
	},
	{{"5 workers", ""}, {"no workers", "MaxWorkers=0"}},
	{
		{"no reader", ""},
		{"reader", "Reader=on ReaderPartial=on"},
		{"reader of the table", "Reader=on ReaderTable=on ReaderKeysAreNotReused=on BatchSeconds=1"},
	},
	{{"no Iceberg", ""}, {"Iceberg", "Iceberg=on"}},
	{{"full", ""}, {"essential", "Monitoring=essential"}},
	{
		{"own database", ""},
		{"table prefix", "TablePrefix=orders_"},
		{"shared database", "ExistingDatabase=expired TablePrefix=orders_"},
	},
	{{"own workgroup", ""}, {"shared workgroup", "ExistingWorkGroup=analytics"}},
	{
		{"no rules", ""},
		{
			"company rules",
			"LogRetentionDays=400 PermissionsBoundaryArn=" + boundary + " CatalogKmsKeyArn=" + catalogKey,
		},
	},
	{{"aws", ""}, {"china", "AWS::Partition=aws-cn AWS::Region=cn-north-1"}},
}

func stackValues(pairs string) map[string]string {
	const where = "AWS::Partition=aws AWS::Region=us-east-1 AWS::AccountId=123456789012 AWS::StackName=My-Stack " +
		"AWS::StackId=arn:aws:cloudformation:us-east-1:123456789012:stack/My-Stack/" +
		"51af3dc0-da77-11e4-872e-1234567db123 "
	values := map[string]string{}
	for pair := range strings.FieldsSeq(where + pairs) {
		name, value, _ := strings.Cut(pair, "=")
		values[name] = value
	}
	return values
}

func TestTemplateUnderEveryCombinationOfParameters(t *testing.T) {
	template := translateTemplate(t)
	// Besides those that differ from the defaults in three choices at most, there is the last option of every choice.
	const mostChanges = 3
	var lastOptions []string
	for _, choices := range stackChoices {
		lastOptions = append(lastOptions, choices[len(choices)-1].values)
	}
	everything := strings.Join(lastOptions, " ") + " MaxWorkers=100" // 0 would leave things out
	checkStack(t, template.with(t, stackValues(everything)), wantStack(stackValues(everything)))

	var choose func(t *testing.T, made, changes int, pairs string)
	choose = func(t *testing.T, made, changes int, pairs string) {
		if made == len(stackChoices) || changes == mostChanges {
			values := stackValues(pairs)
			checkStack(t, template.with(t, values), wantStack(values))
			return
		}
		for i, choice := range stackChoices[made] {
			t.Run(choice.name, func(t *testing.T) { choose(t, made+1, changes+min(i, 1), pairs+" "+choice.values) })
		}
	}
	choose(t, 0, 0, "")
}

func checkStack(t *testing.T, stack cfnStack, want wantedStack) {
	if refusals := stack.refusals(); refusals != nil {
		t.Fatalf("the parameters are refused: %q", refusals)
	}
	for id, wanted := range map[string]bool{
		"SessionsTable":           want.table == "SessionsTable",
		"ArchiveBucket":           want.values["ExistingBucket"] == "",
		"ArchiveBucketPolicy":     want.values["ExistingBucket"] == "",
		"Database":                want.values["ExistingDatabase"] == "",
		"WorkGroup":               want.values["ExistingWorkGroup"] == "",
		"WatchPolicy":             want.isEssential(),
		"AlarmEmailTopic":         want.values["AlarmEmail"] != "",
		"AlarmEmailTopicPolicy":   want.values["AlarmEmail"] != "",
		"Dashboard":               !want.isEssential(),
		"CatalogDatabaseGrant":    want.values["LakeFormation"] != "",
		"CatalogLocationGrant":    want.values["LakeFormation"] == "registered",
		"MaintainerLocationGrant": want.values["LakeFormation"] == "registered",
		"JobStateMachine":         want.hasWorkers(),
		"WorkerFunction":          want.hasWorkers(),
		"WorkerLogGroup":          want.hasWorkers(),
		"ReaderFunction":          want.hasReader(),
		"ReaderLogGroup":          want.hasReader(),
	} {
		if stack.has(id) != wanted {
			t.Errorf("the stack has %s = %v, want %v", id, stack.has(id), wanted)
		}
	}
	for id, wanted := range want.icebergGrants() {
		if stack.has(id) != (wanted != nil) {
			t.Errorf("the stack has %s = %v, want %v", id, stack.has(id), wanted != nil)
		}
	}
	grants := want.grants()
	for id, resource := range stack.template.Resources {
		if !stack.has(id) {
			continue
		}
		stack.resolve(resource.Properties)
		if strings.HasPrefix(resource.Type, "AWS::IAM::") && grants[id] == nil {
			t.Errorf("the grants of %s are not checked", id)
		}
		if resource.Type == "AWS::IAM::Role" && !slices.Contains(want.roles(), id) {
			t.Errorf("the boundary of %s is not checked", id)
		}
		if resource.Type == "AWS::Athena::NamedQuery" {
			if sql := fmt.Sprint(stack.property(id, "QueryString")); !strings.Contains(sql, "FROM "+want.view+"\n") {
				t.Errorf("%s does not read %s: %s", id, want.view, sql)
			}
		}
		if resource.Type == alarmType {
			actions := fmt.Sprint(want.topics())
			if got := fmt.Sprint(stack.property(id, "AlarmActions")); got != actions {
				t.Errorf("%s notifies %s, want %s", id, got, actions)
			}
		}
	}
	for id, wanted := range grants {
		sameMembers(t, "the grants of "+id, stack.grants(id), wanted)
	}
	for _, row := range want.properties() {
		if got := fmt.Sprint(stack.property(row.id, row.path)); got != row.value {
			t.Errorf("%s.%s = %q, want %q", row.id, row.path, got, row.value)
		}
	}
	variables := cfnAs[map[string]any](t, stack.property("ArchiverFunction", "Environment.Variables"))
	delete(variables, "SOURCE_TABLE") // these two are left out by default
	delete(variables, "MONITORING")
	sameMembers(t, "the archiver's variables", slices.Collect(maps.Keys(variables)),
		slices.Collect(maps.Keys(archiverDefaults)))
	for name, value := range want.outputs() {
		output := stack.template.Outputs[name]
		got := ""
		if output.Condition == "" || stack.holds(stack.template.Conditions[output.Condition]) {
			got = stack.text(output.Value)
		}
		if got != value {
			t.Errorf("the output %s = %v, want %q", name, got, value)
		}
	}
}

func sameMembers(t *testing.T, what string, got, want []string) {
	t.Helper()
	for _, member := range want {
		if !slices.Contains(got, member) {
			t.Errorf("%s lack %s", what, member)
		}
	}
	for _, member := range got {
		if !slices.Contains(want, member) {
			t.Errorf("%s needlessly include %s", what, member)
		}
	}
}

func TestTemplateRefusesBadParameters(t *testing.T) {
	template := translateTemplate(t)
	const described = " PartitionKey=PK TtlAttribute=ttl Deletes=ttl"
	for _, test := range []struct{ values, refusal string }{
		{"StreamArn=" + ordersStream + described + " PartitionKey=", "set PartitionKey"},
		{"StreamArn=" + ordersStream + described + " TtlAttribute=", "set TtlAttribute"},
		{"StreamArn=" + ordersStream + described + " Deletes=", "set Deletes"},
		{"StreamArn=arn:aws:dynamodb:us-east-1:123456789012:table/Orders" + described, "StreamArn"},
		{"StreamArn=arn:aws:kinesis:us-east-1:123456789012:stream/Orders" + described, "StreamArn"},
		{"StreamArn=arn:aws:dynamodb:us-east-1:123456789012:table/Orders/stream/*" + described, "StreamArn"},
		{"StreamArn=arn:aws-cn:dynamodb:cn-north-1:123456789012:table/Orders/stream/2026-11-02T08:15:00.000" +
			described, ""},
		{fromKinesis + " StreamArn=" + ordersStream, "not both"},
		{fromKinesis + " SourceTable=", "set SourceTable"},
		{fromKinesis + " PartitionKey=", "set PartitionKey"},
		{fromKinesis + ` SourceTable=Orders"]}`, "SourceTable"},
		{fromKinesis + " KinesisStreamArn=" + changes + "*", "KinesisStreamArn"},
		{"SourceTable=Orders", "go with KinesisStreamArn"},
		{"ExistingBucketAccount=777788889999", "owner of ExistingBucket"},
		{"ExistingBucket=lake ExistingBucketAccount=7777-8888-9999", "ExistingBucketAccount"},
		{"ExistingDatabase=*", "ExistingDatabase"},
		{"ExistingWorkGroup=*", "ExistingWorkGroup"},
		{"TablePrefix=Orders-", "TablePrefix"},
		{"TablePrefix=1_", "TablePrefix"},
		{"LogRetentionDays=10", "LogRetentionDays"},
		{"MaxWorkers=", "MaxWorkers"},
		{"MaxWorkers=00", "MaxWorkers"}, // A Map takes 0 for no limit.
		{"MaxWorkers=-1", "MaxWorkers"},
		{"MaxWorkers=1.5", "MaxWorkers"},
		{"MaxWorkers=10001", "MaxWorkers"},
		{"BatchSeconds=0", "BatchSeconds"},
		{"BatchSeconds=1.5", "BatchSeconds"},
		{"BatchSeconds=299", ""},
		{"BatchSeconds=301", "BatchSeconds"},
		{"Reader=on ReaderTable=on", "could come back"},
		{"Reader=on ReaderTable=on Deletes=inferred", "could come back"},
		{"Reader=on ReaderTable=on Deletes=all Only=Kind=order", "could come back"},
		{"Reader=on ReaderTable=on Deletes=all Skip=Kind=lock", "could come back"},
		{"Reader=on ReaderTable=on Deletes=all RetentionRules=Kind=lock:7", "could come back"},
		{"Reader=on ReaderTable=on Deletes=all", ""},
		{"Reader=on ReaderTable=on ReaderKeysAreNotReused=on", ""},
		{"Reader=off ReaderTable=on", ""},
		{"LakeFormation=registered", "set it to on"},
		{"Monitoring=none", "Monitoring"},
		{"PermissionsBoundaryArn=boundary", "PermissionsBoundaryArn"},
		{"Deletes=TTL", "Deletes"},
		{"Iceberg=true", "Iceberg"},
		{"RetentionDays=-1", "RetentionDays"},
		{"RetentionDays=1.5", "RetentionDays"},
		{"RetentionDays=30d", "RetentionDays"},
		{"UndoDays=", "UndoDays"},
		{"UndoDays=-1", "UndoDays"},
		{"UndoDays=1.5", "UndoDays"},
		{"UndoDays=00", "UndoDays"},
		{"ArchivePrefix=ttl/", "folder in ExistingBucket"},
		{"ExistingBucket=s3://lake", "ExistingBucket"},
		{"ExistingBucket=lake/ttl", "ExistingBucket"},
		{"ExistingBucket=lake ArchivePrefix=ttl", "ArchivePrefix"},
		{"ExistingBucket=lake ArchivePrefix=/ttl/", "ArchivePrefix"},
		{"ExistingBucket=lake ArchivePrefix=ttl*/", "ArchivePrefix"},
		{"ExistingBucket=lake ArchivePrefix=ttl/../", "ArchivePrefix"},
		{"ExistingBucket=my.lake ArchivePrefix=team=web/ttl_v1.2/", ""},
		{"KmsKeyArn=arn:aws:kms:us-east-1:123456789012:alias/archive", "KmsKeyArn"},
		{"TableKmsKeyArn=1234abcd-12ab-34cd-56ef-1234567890ab", "TableKmsKeyArn"},
		{"KmsKeyArn=arn:aws-us-gov:kms:us-gov-west-1:123456789012:key/1234abcd-12ab-34cd-56ef-1234567890ab", ""},
		{"AlarmEmail=oncall", "AlarmEmail"},
		{"AlarmEmail=a@example.com,b@example.com", "AlarmEmail"},
		{"AlarmEmail=<oncall@example.com>", "AlarmEmail"},
		{"AlarmEmail=o'neil+ttl@mail.example-co.uk", ""},
		{"AlarmTopicArn=alerts", "AlarmTopicArn"},
		{"AlarmTopicArn=" + alarmTopic + ".fifo", "AlarmTopicArn"},
		{"Columns=UserID:string,", "Columns"},
		{`ExcludeAttributes=odd\,`, ""},
	} {
		refusals := template.with(t, stackValues(test.values)).refusals()
		if len(refusals) > 1 || (refusals == nil) != (test.refusal == "") ||
			!strings.Contains(fmt.Sprint(refusals), test.refusal) {
			t.Errorf("%s: refused by %q, want %q", test.values, refusals, test.refusal)
		}
	}
}

func TestTemplateIsSafeToDeployUpdateAndRemove(t *testing.T) {
	template := translateTemplate(t)
	for name, parameter := range template.Parameters {
		if parameter.Default == nil || parameter.Description == "" {
			t.Errorf("the parameter %s needs a description, and a default", name)
		}
	}
	for _, id := range []string{
		"ArchiverFunction", "ArchiverRole", "MaintainerFunction", "MaintainerRole", "WorkerFunction", "WorkerRole",
		"ReaderFunction", "ReaderRole",
	} {
		if !slices.Contains(template.Resources[id].DependsOn, "Catalog") {
			t.Errorf("%s would change before the catalog has accepted the settings", id)
		}
	}

	first := template.with(t, stackValues(""))
	second := template.with(t, stackValues("AWS::StackName=my-stack "+
		"AWS::StackId=arn:aws:cloudformation:us-east-1:123456789012:stack/my-stack/"+
		"7c0de2b0-da77-11e4-872e-1234567db123"))
	for id, resource := range template.Resources {
		holdsItems := resource.Type == "AWS::S3::Bucket" || resource.Type == "AWS::DynamoDB::Table"
		if holdsItems &&
			(resource.DeletionPolicy != "RetainExceptOnCreate" || resource.UpdateReplacePolicy != "Retain") {
			t.Errorf("%s holds items, and is not retained", id)
		}
		if path, named := chosenNames[resource.Type]; named && first.has(id) {
			if name := first.property(id, path); name != nil && name == second.property(id, path) {
				t.Errorf("two stacks would both name %s %q", id, name)
			}
		}
	}
}

// CloudFormation rolls back in the reverse of the order in which it creates, and can delete only an empty bucket.
func TestFirstDeployCanRollBack(t *testing.T) {
	template := translateTemplate(t)
	catalogNeeds := template.prerequisites("Catalog")
	for _, id := range []string{"ArchiveBucket", "CatalogFunction", "CatalogRole", "CatalogLogGroup", "Database"} {
		if !catalogNeeds[id] {
			t.Errorf("%s could be gone before the catalog has removed archive.json", id)
		}
	}
	if !template.prerequisites("MaintainerFunction")["ArchiverMapping"] {
		t.Error("the maintainer could write to the bucket before the mapping fails")
	}

	mappingNeeds := template.prerequisites("ArchiverMapping")
	for id, resource := range template.Resources {
		if resource.DeletionPolicy == "Retain" {
			t.Errorf("%s would outlast the rollback", id)
		}
		// DependsOn cannot name a resource that a condition may leave out. Alarms are not worth the wait.
		exempt := id == "ArchiverMapping" || resource.Condition != "" || resource.Type == alarmType
		if !exempt && !mappingNeeds[id] && !template.prerequisites(id)["ArchiverMapping"] {
			t.Errorf("%s could fail after the first rows are written: add it to the mapping's DependsOn", id)
		}
	}
}

// A policy that denied more could stop the conditional PUT that mends a damaged file, or an erasure's deletes.
func TestBucketPoliciesDenyOnlyPlainHTTP(t *testing.T) {
	stack := translateTemplate(t).with(t, stackValues(""))
	for _, id := range []string{"ArchiveBucketPolicy", "FailureBucketPolicy"} {
		for _, statement := range cfnAs[[]any](t, stack.property(id, "PolicyDocument.Statement")) {
			condition := fmt.Sprint(cfnAs[map[string]any](t, statement)["Condition"])
			if condition != "map[Bool:map[aws:SecureTransport:false]]" {
				t.Errorf("%s has the statement %v", id, statement)
			}
		}
	}
}

func TestAlarmsCanReachTheEmailAddress(t *testing.T) {
	stack := translateTemplate(t).with(t, stackValues("AlarmEmail="+alarmEmail))
	for _, row := range []struct{ id, path, want string }{
		{"AlarmEmailTopic", "Subscription", "[map[Endpoint:" + alarmEmail + " Protocol:email]]"},
		{"AlarmEmailTopic", "KmsMasterKeyId", "<nil>"},
		{"AlarmEmailTopicPolicy", "Topics", "[AlarmEmailTopic]"},
		{
			"AlarmEmailTopicPolicy", "PolicyDocument.Statement",
			"[map[Action:sns:Publish " +
				"Condition:map[ArnLike:map[aws:SourceArn:arn:aws:cloudwatch:us-east-1:123456789012:alarm:*]] " +
				"Effect:Allow Principal:map[Service:cloudwatch.amazonaws.com] " +
				"Resource:AlarmEmailTopic Sid:PublishAlarms]]",
		},
	} {
		if got := fmt.Sprint(stack.property(row.id, row.path)); got != row.want {
			t.Errorf("%s.%s = %s, want %s", row.id, row.path, got, row.want)
		}
	}
}

// chosenNames are, by resource type, the properties that must be unique in an account and Region.
var chosenNames = map[string]string{
	"AWS::Athena::WorkGroup":           "Name",
	"AWS::DynamoDB::Table":             "TableName",
	"AWS::Glue::Database":              "DatabaseInput.Name",
	"AWS::IAM::ManagedPolicy":          "ManagedPolicyName",
	"AWS::IAM::Role":                   "RoleName",
	"AWS::Lambda::Function":            "FunctionName",
	"AWS::Logs::LogGroup":              "LogGroupName",
	"AWS::S3::Bucket":                  "BucketName",
	alarmType:                          "AlarmName",
	"AWS::CloudWatch::Dashboard":       "DashboardName",
	"AWS::Events::Rule":                "Name",
	"AWS::SNS::Topic":                  "TopicName",
	"AWS::StepFunctions::StateMachine": "StateMachineName",
}
